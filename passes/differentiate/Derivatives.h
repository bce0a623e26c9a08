// Each op's derivative: from `dy`, the cotangent of its result, what it adds to its operands'.
#pragma once

#include "passes/differentiate/Sweep.h"

namespace mw {

/// For `arith` and `math`, on tensors or scalars. False if `op` is not known.
bool differentiateElementwise(Sweep &sweep, Operation *op, Value dy);

/// For the dialect's ops on tensors, as normalising leaves them. False if `op` is not known.
bool differentiateTensorOp(Sweep &sweep, Operation *op, Value dy);

LogicalResult differentiateAttention(Sweep &sweep, AttentionOp op, Value dy);

} // namespace mw
