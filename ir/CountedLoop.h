// Recognises an `mw.while` whose trip count is known.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// `counter` is `first` in the first iteration, and grows by `step` in each.
struct CountedLoop {
  BlockArgument counter;
  int64_t first, step, tripCount;
};

/// Counters and their limits have at most so many bits, so that sums and products of two of them
/// cannot overflow.
constexpr unsigned kMaxCounterBits = 31;

/// The value of a scalar integer constant that is small enough for a counter.
std::optional<int64_t> matchCounterConstant(Value tensor);

/// The loop must begin, and go on while a carry plus a constant step has not reached a constant.
std::optional<CountedLoop> matchCountedLoop(WhileOp loop);

} // namespace mw
