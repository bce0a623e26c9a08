// Functions of the bits that represent floats.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

inline unsigned bitWidthOf(Value tensor) { return elementOf(tensor).getIntOrFloatBitWidth(); }

/// To another element type of the same width.
Value bitcast(TensorBuilder &b, Value tensor, Type element);
Value bitsOf(TensorBuilder &b, Value tensor);

/// Signed integers that compare as the floats do in IEEE's total order.
Value totalOrder(TensorBuilder &b, Value floats);

/// Replaces -0 by 0, and each NaN by a positive one.
Value canonicalizeFloats(TensorBuilder &b, Value floats);

/// Rounds to the nearest float with so many bits, ties to even, and keeps the type. With fewer
/// exponent bits, what is too large becomes infinite and what would be subnormal becomes 0. As in
/// JAX, the gradient is rounded alike.
Value reducePrecision(TensorBuilder &b, Value floats, int64_t exponentBits, int64_t mantissaBits);

} // namespace mw
