// The derivative of mw.attention, which differentiates the scalar code in the op's regions too.
#pragma once

#include "passes/differentiate/BackwardPass.h"

namespace mw {

LogicalResult differentiateAttention(BackwardPass &backwardPass, AttentionOp op);

} // namespace mw
