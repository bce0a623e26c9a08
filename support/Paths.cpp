#include "support/Paths.h"

namespace mw {

namespace fs = std::filesystem;

static fs::file_status statusOf(const fs::path &path) {
  std::error_code ignored;
  return fs::status(path, ignored);
}

bool isPresent(const fs::path &path) { return fs::exists(statusOf(path)); }
bool isFolder(const fs::path &path) { return fs::is_directory(statusOf(path)); }
bool isRegularFile(const fs::path &path) { return fs::is_regular_file(statusOf(path)); }

bool isListed(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::vector<fs::path> entriesOf(const fs::path &folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), {}};
}

} // namespace mw
