#include "runtime/Launches.h"

#include "runtime/cuda/TransferQueue.h"

#include <numeric>

namespace mw {

static int64_t launchesIn(const Schedule &schedule, const Executable &executable,
                          std::span<const int64_t> byTransfer) {
  int64_t total = 0;
  for (const Step &each : schedule) {
    int64_t body = 0;
    for (const Schedule *inner : bodiesOf(each))
      body = std::max(body, launchesIn(*inner, executable, byTransfer));
    total += body * expectedRuns(each);

    if (const auto *launch = std::get_if<step::Launch>(&each))
      total += std::ssize(executable.kernels[launch->kernel].usualStages());
    else if (const auto *start = std::get_if<step::Start>(&each))
      total += byTransfer[start->transfer];
    else if (const auto *copy = std::get_if<step::Copy>(&each))
      total += copy->source == copy->target ? 0 : 1;
    else if (std::holds_alternative<step::StoreDeviceId>(each))
      ++total;
  }
  return total;
}

/// Devices differ only in their point-to-point messages. In a large mesh, three stand for all.
static std::vector<int64_t> devicesToCount(int64_t count) {
  constexpr int64_t kMostCounted = 16;
  if (count > kMostCounted)
    return {0, count / 2, count - 1};
  std::vector<int64_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

int64_t countLaunches(const Executable &executable) {
  if (executable.platform.target != "cuda")
    return launchesIn(executable.schedule, executable,
                      std::vector<int64_t>(executable.transfers.size(), 1));
  int64_t most = 0;
  for (int64_t device : devicesToCount(executable.mesh.deviceCount()))
    most = std::max(most, launchesIn(executable.schedule, executable,
                                     cuda::launchesByTransfer(executable, device)));
  return most;
}

} // namespace mw
