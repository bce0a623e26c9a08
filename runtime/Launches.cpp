#include "runtime/Launches.h"

#include "runtime/cuda/TransferQueue.h"

#include <cmath>
#include <numeric>

namespace mw {

static double launchesIn(const Schedule &schedule, const Executable &executable,
                         std::span<const int64_t> byTransfer, PipelineEnd end) {
  double inBodies = 0;
  int64_t total = 0;
  for (const Step &each : schedule) {
    double body = 0;
    for (const Schedule *inner : bodiesOf(each))
      body = std::max(body, launchesIn(*inner, executable, byTransfer, end));
    inBodies += body * expectedRuns(each, end);

    if (const auto *launch = std::get_if<step::Launch>(&each))
      total += std::ssize(executable.kernels[launch->kernel].usualStages());
    else if (const auto *start = std::get_if<step::Start>(&each))
      total += byTransfer[start->transfer];
    else if (const auto *copy = std::get_if<step::Copy>(&each))
      total += copy->source == copy->target ? 0 : 1;
    else if (std::holds_alternative<step::StoreDeviceId>(each))
      ++total;
  }
  return inBodies + static_cast<double>(total);
}

static int64_t launchesOfBusiestStage(const Executable &executable,
                                      std::span<const int64_t> byTransfer) {
  double most = 0;
  for (PipelineEnd end : kPipelineEnds)
    most = std::max(most, launchesIn(executable.schedule, executable, byTransfer, end));
  return std::llround(most);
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
    return launchesOfBusiestStage(executable, std::vector<int64_t>(executable.transfers.size(), 1));
  int64_t most = 0;
  for (int64_t device : devicesToCount(executable.mesh.deviceCount()))
    most = std::max(
        most, launchesOfBusiestStage(executable, cuda::launchesByTransfer(executable, device)));
  return most;
}

} // namespace mw
