#include "runtime/cuda/Watchdog.h"

#include "support/Stopwatch.h"

#include <utility>

namespace mw::cuda {

/// After another device of the process has failed, a thread that is blocked will stay so.
constexpr double kSecondsAfterFailure = 10;

Watchdog::Watchdog(const Processes &processes, const LocalDevices &local,
                   std::function<int64_t()> progress, std::function<std::string()> describe)
    : processes(processes), local(local), progress(std::move(progress)),
      describe(std::move(describe)), thread(1, [this](int) { watch(); }, [this] { stop(); }) {}

void Watchdog::watch() {
  std::unique_lock lock(mutex);
  Stopwatch sinceProgress, sinceFailure;
  int64_t last = progress();
  while (!stopped.wait_for(lock, std::chrono::milliseconds(200), [&] { return isStopped; })) {
    if (int64_t now = progress(); std::exchange(last, now) != now)
      sinceProgress.lap();
    if (std::optional<std::string> failure = local.failure(); !failure)
      sinceFailure.lap();
    else if (sinceFailure.seconds() > kSecondsAfterFailure)
      processes.abort(*failure);
    if (sinceProgress.seconds() > processes.timeout())
      processes.timeOut(describe());
  }
}

void Watchdog::stop() {
  std::scoped_lock lock(mutex);
  isStopped = true;
  stopped.notify_all();
}

} // namespace mw::cuda
