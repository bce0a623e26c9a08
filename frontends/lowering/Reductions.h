// The reductions that the dialect has no op for.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// The index, as an i64, of the first or last maximum or minimum along `dim`, which the result
/// lacks. A NaN beats every number.
Value argReduce(TensorBuilder &b, Reduction reduction, Value input, int64_t dim, bool last = false);

/// Combines two lists of tensors, element by element, into one that is like the first.
using ElementwiseCombiner = function_ref<SmallVector<Value>(ValueRange lhs, ValueRange rhs)>;

/// Reduces `dim` away from tensors of one shape, in a tree of neighbouring pairs. `combine` must be
/// associative, but need not be commutative.
SmallVector<Value> reduceInOrder(TensorBuilder &b, SmallVector<Value> inputs, int64_t dim,
                                 ElementwiseCombiner combine);

/// An einsum that also takes integers, and operands of two types.
Value contract(TensorBuilder &b, StringRef spec, Value lhs, Value rhs, Type element = {});

} // namespace mw
