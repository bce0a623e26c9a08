// Reduces partial values.
#pragma once

#include "sharding/Sharding.h"
#include "support/DType.h"

#include <cstddef>

namespace mw {

/// Combines `count` elements of every term, from element `first` on, into `target`.
///
/// Terms are taken from left to right. Floats are combined in at least f32 and rounded once, and a
/// NaN wins a maximum or minimum. Integer sums wrap around, and a sum of booleans is their `or`.
void combine(DType dtype, Combiner combiner, std::span<const std::byte *const> terms, int64_t first,
             int64_t count, std::byte *target);

} // namespace mw
