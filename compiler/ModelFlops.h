// The arithmetic that a model needs on any mesh, by which MFU is defined.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Of all matmuls, attention and recurrences of `program`, whose shapes are global. Recomputation,
/// padding and masked scores do not count, and a backward pass of attention counts as two forward
/// ones.
double countModelFlops(func::FuncOp program);

} // namespace mw
