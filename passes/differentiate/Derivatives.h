// Each op's derivative: from `dy`, the cotangent of its result, what it adds to its operands'.
#pragma once

#include "passes/differentiate/BackwardPass.h"

namespace mw {

/// For `arith` and `math`, on tensors or scalars. False if `op` is not known.
bool differentiateElementwise(BackwardPass &backwardPass, Operation *op, Value dy);

/// For the dialect's ops on tensors, as normalising leaves them. False if `op` is not known.
bool differentiateTensorOp(BackwardPass &backwardPass, Operation *op, Value dy);

LogicalResult differentiateAttention(BackwardPass &backwardPass, AttentionOp op, Value dy);

} // namespace mw
