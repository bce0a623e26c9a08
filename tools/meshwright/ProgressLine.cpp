#include "tools/meshwright/ProgressLine.h"

#include "support/Quantity.h"

#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <utility>

namespace mw {

ProgressLine::ProgressLine(int64_t steps) : steps(steps), isTerminal(::isatty(STDERR_FILENO)) {}

void ProgressLine::show(const StepRecord &record) {
  auto now = std::chrono::steady_clock::now();
  std::chrono::milliseconds pause(isTerminal ? 100 : 1000);
  if (lastShown && now - *lastShown < pause && record.step < steps && !record.evalLoss)
    return;
  lastShown = now;
  std::string step = std::to_string(record.step) + "/" + std::to_string(steps);
  std::fprintf(
      stderr, "%sstep %s  loss %.4f  gradient norm %.3g%s  %s %s/s  peak %s%s",
      isTerminal ? "\r" : "", step.c_str(), record.loss, record.gradientNorm,
      record.isFinite() ? "" : " (skipped)",
      formatCount(static_cast<double>(record.tokens.value_or(record.rows)) / record.seconds)
          .c_str(),
      record.tokens ? "tokens" : "rows", formatBytes(record.peakBytes).c_str(),
      isTerminal ? "\033[K" : "\n");
  isOpen = isTerminal;
  if (!record.evalLoss)
    return;
  end();
  std::fprintf(stderr, "step %s  validation loss %.4f  perplexity %.3f\n", step.c_str(),
               *record.evalLoss, std::exp(*record.evalLoss));
}

void ProgressLine::end() {
  if (std::exchange(isOpen, false))
    std::fputc('\n', stderr);
}

} // namespace mw
