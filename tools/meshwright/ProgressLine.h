// Shows on standard error how training is going.
#pragma once

#include "jobs/train/StepLog.h"

#include <chrono>

namespace mw {

/// On a terminal, one line is written over and over. Elsewhere a line is added now and then.
class ProgressLine {
public:
  explicit ProgressLine(int64_t steps);
  ProgressLine(const ProgressLine &) = delete;
  ProgressLine &operator=(const ProgressLine &) = delete;
  ~ProgressLine() { end(); }

  void show(const StepRecord &record);
  /// Makes room for other output.
  void end();

private:
  int64_t steps;
  bool isTerminal, isOpen = false;
  std::optional<std::chrono::steady_clock::time_point> lastShown;
};

} // namespace mw
