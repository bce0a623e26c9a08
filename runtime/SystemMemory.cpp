#include "runtime/SystemMemory.h"

#include "runtime/ControlGroups.h"

#include <unistd.h>

#include <algorithm>

namespace mw {
namespace {

struct MemoryFiles {
  const char *limit, *usage;
  const char *activeCache, *inactiveCache; ///< Keys in memory.stat.
};

constexpr MemoryFiles kVersions[] = {
    {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file", "total_inactive_file"},
    {"memory.max", "memory.current", "active_file", "inactive_file"}};

} // namespace

static std::optional<int64_t> roomUnderLimit(const std::filesystem::path &folder,
                                             const MemoryFiles &files) {
  std::optional<int64_t> limit = readFigure(folder / files.limit);
  if (!limit)
    return std::nullopt;
  int64_t used = readFigure(folder / files.usage).value_or(0);
  for (const char *cache : {files.activeCache, files.inactiveCache})
    used -= readFigure(folder / "memory.stat", cache).value_or(0);
  return *limit - std::clamp<int64_t>(used, 0, *limit);
}

int64_t availableMemory(std::string_view root) {
  std::optional<int64_t> kibibytes =
      readFigure(std::filesystem::path(root) / "proc/meminfo", "MemAvailable:");
  int64_t bytes = kibibytes ? *kibibytes * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::filesystem::path &folder : controlGroupFolders(root, "memory"))
    for (const MemoryFiles &files : kVersions)
      bytes = std::min(bytes, roomUnderLimit(folder, files).value_or(bytes));
  return bytes;
}

} // namespace mw
