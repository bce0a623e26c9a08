// A request to end a run early, which all devices of a process heed at the same place.
#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>

namespace mw {

/// The devices walk their schedules to the end, so that none waits for another in vain.
class Interruption {
public:
  /// Devices that skipped their kernels could disagree on the condition of a loop or a branch.
  explicit Interruption(bool hasConditions) : needsKernels(hasConditions) {}

  void request() { requested = true; }
  bool isRequested() const { return requested; }
  /// Between runs.
  void clear() {
    requested = false;
    grantedTurns = 0;
  }

  bool skipsKernels() const { return !needsKernels && requested.load(std::memory_order_relaxed); }

  /// Whether a device may take its `turn`-th turn of any open loop. Each takes those that any has.
  bool grants(int64_t turn) {
    std::scoped_lock lock(mutex);
    if (!requested)
      grantedTurns = std::max(grantedTurns, turn);
    return turn <= grantedTurns;
  }

private:
  const bool needsKernels;
  std::atomic<bool> requested = false;
  std::mutex mutex;
  int64_t grantedTurns = 0;
};

} // namespace mw
