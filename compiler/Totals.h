// The arithmetic and the memory traffic of one execution, over all iterations of the loops.
#pragma once

#include "compiler/Predict.h"

namespace mw {

int64_t totalFlops(func::FuncOp fused, const LaunchFlops &flops);

/// What kernels and copies read and write, if nothing stays in a cache from one to the next.
void predictTraffic(func::FuncOp fused, const KernelTable &kernels, Report &report);

} // namespace mw
