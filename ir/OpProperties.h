// What an op is, whether it is the dialect's own or one of `arith` and `math`. The former answer
// through their traits and interfaces, and this is the only place that knows the latter.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Whether `op` works on each element of tensors by itself, and is the same op on scalars.
bool isElementwise(Operation *op);

/// Whether `op` is a splat constant or an iota: a tensor that costs nothing to make again, under
/// any sharding.
bool isGenerated(Operation *op);

/// Whether one element of the result can be computed by scalar code, without a loop.
bool isPointwise(Operation *op);

/// Whether `op` only selects its operand's elements, by affine indices.
bool isView(Operation *op);

/// Whether the result holds elements of the first operand, each at most once. `op` may be null.
bool isRearrangement(Operation *op);

/// Whether recomputing the results costs less than keeping them.
bool isCheap(Operation *op);

/// Whether the op of the sums of its operands' terms is the sum of the op of those terms.
bool isLinear(Operation *op);

/// The operand whose value `result` has, if its op only passes that on. Otherwise null.
Value getForwardedValue(Value result);

} // namespace mw
