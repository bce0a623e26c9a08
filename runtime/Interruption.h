// A request to end a run early, which all devices of a process obey at the same point.
#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>

namespace mw {

/// The devices still walk their schedules to the end, so that no collective is left without a peer.
class Interruption {
public:
  /// Devices that skipped their kernels could disagree on the condition of a loop or a branch.
  explicit Interruption(bool hasConditions) : needsKernels(hasConditions) {}

  void request() { requested = true; }
  bool isRequested() const { return requested; }
  /// Between runs.
  void clear() {
    requested = false;
    grantedIterations = 0;
  }

  bool skipsKernels() const { return !needsKernels && requested.load(std::memory_order_relaxed); }

  /// Whether a device may start its `iteration`-th iteration of any while loop. After a request, a
  /// device runs only the iterations that another has already started.
  bool grants(int64_t iteration) {
    std::scoped_lock lock(mutex);
    if (!requested)
      grantedIterations = std::max(grantedIterations, iteration);
    return iteration <= grantedIterations;
  }

private:
  const bool needsKernels;
  std::atomic<bool> requested = false;
  std::mutex mutex;
  int64_t grantedIterations = 0;
};

} // namespace mw
