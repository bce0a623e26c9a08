#include "runtime/ControlGroups.h"

#include <fstream>

namespace mw {

std::vector<std::filesystem::path> controlGroupFolders(const std::filesystem::path &root,
                                                       const std::string &controller) {
  std::vector<std::filesystem::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  // A line is "4:cpu,cpuacct:/path" in version 1, and "0::/path" in version 2.
  std::string number, controllers, path;
  while (std::getline(file, number, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
    for (const std::filesystem::path &name : std::filesystem::path(path).relative_path())
      folders.push_back(folders.back() / name);
  }
  return folders;
}

std::optional<int64_t> readFigure(const std::filesystem::path &file, std::string_view key) {
  std::ifstream stream(file);
  std::string word;
  while (word != key && stream >> word) {
  }
  int64_t figure = 0;
  return stream >> figure && figure >= 0 ? std::optional(figure) : std::nullopt;
}

} // namespace mw
