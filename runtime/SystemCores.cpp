#include "runtime/SystemCores.h"

#include "runtime/ControlGroups.h"
#include "support/Shape.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

namespace mw {

/// The cores that a control group's quota could keep busy.
static std::optional<int64_t> quotaInCores(const std::filesystem::path &folder) {
  std::optional<int64_t> quota = readFigure(folder / "cpu.max"), period;
  if (quota) {
    period = readFigure(folder / "cpu.max", std::to_string(*quota)); // The file is "QUOTA PERIOD".
  } else {
    quota = readFigure(folder / "cpu.cfs_quota_us");
    period = readFigure(folder / "cpu.cfs_period_us");
  }
  if (!quota || !period || *period == 0)
    return std::nullopt;
  return ceilDiv(*quota, *period);
}

int usableCores(std::string_view root) {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask)
                                                                 : sysconf(_SC_NPROCESSORS_ONLN);
  for (const std::filesystem::path &folder : controlGroupFolders(root, "cpu"))
    cores = std::min(cores, quotaInCores(folder).value_or(cores));
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

} // namespace mw
