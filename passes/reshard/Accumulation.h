// Finds the sums over a loop's iterations, whose terms need not be reduced across devices one by
// one.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Whether `value` is a carry that starts from zeros, and whose only use is to be added to and
/// yielded in its own place.
bool isAccumulator(Value value);

/// Whether all that happens to `value` is linear, and ends in an accumulator.
bool isAccumulated(Value value);

/// Whether `value` is a splat of zeros, which is a sum of any number of such terms.
bool isZeros(Value value);

} // namespace mw
