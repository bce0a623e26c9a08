// Numbered tasks that any threads may claim.
#pragma once

#include <atomic>
#include <cstdint>

namespace mw {

/// Reused for one batch after another. A thread that has claimed a task sees all that was written
/// before `open`, and the batch cannot end until that task does. A late thread joins whichever
/// batch is open, and no thread waits for one that claimed nothing.
class TaskBatch {
public:
  /// The batch before must be finished.
  void open(int64_t tasks) {
    total = tasks;
    unfinished = tasks;
    unclaimed = tasks;
  }

  bool hasUnclaimed() const { return unclaimed > 0; }
  bool isFinished() const { return unfinished == 0; }

  /// Does tasks, lowest first, until none is unclaimed. Returns true, at once, to the one thread
  /// that finishes the batch.
  template <typename Work>
  bool drain(Work work) {
    for (int64_t left = unclaimed; left > 0;) {
      if (!unclaimed.compare_exchange_weak(left, left - 1))
        continue;
      work(total - left);
      if (--unfinished == 0)
        return true;
      left = unclaimed;
    }
    return false;
  }

private:
  int64_t total = 0;
  std::atomic<int64_t> unclaimed = 0, unfinished = 0;
};

} // namespace mw
