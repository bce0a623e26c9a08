// A temporary folder for a test's files.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace mw {

class ScratchFolder {
public:
  ScratchFolder() : folder(std::filesystem::temp_directory_path() / "meshwright-XXXXXX") {
    if (!mkdtemp(folder.data()))
      throw std::runtime_error("cannot make " + folder);
  }
  ScratchFolder(const ScratchFolder &) = delete;
  ScratchFolder &operator=(const ScratchFolder &) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  const std::string &path() const { return folder; }
  std::filesystem::path operator/(const std::filesystem::path &name) const { return folder / name; }

  /// Writes a file, with the folders on its way, and returns its path.
  std::string write(const std::string &name, std::string_view text) const {
    std::filesystem::path file = std::filesystem::path(folder) / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << text;
    return file;
  }

  std::string read(const std::string &name) const {
    std::ifstream file(*this / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

private:
  std::string folder;
};

} // namespace mw
