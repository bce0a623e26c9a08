// The reductions that the dialect has no op for.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// Where along `dim`, which the result lacks, the first or last maximum or minimum is, as an i64.
/// A NaN beats every number.
Value argReduce(TensorBuilder &b, Reduction reduction, Value input, int64_t dim, bool last = false);

/// Reduces `dim` away by any associative and commutative elementwise function, in halves.
Value reduceWith(TensorBuilder &b, Value input, int64_t dim,
                 function_ref<Value(Value, Value)> combine);

/// An einsum that also takes integers, and operands of two types.
Value contract(TensorBuilder &b, StringRef spec, Value lhs, Value rhs, Type element = {});

} // namespace mw
