// The arithmetic of each kernel, without the tiles that attention's masks rule out.
#pragma once

#include "compiler/Assemble.h"
#include "compiler/MaskData.h"
#include "compiler/report/Report.h"

namespace mw {

/// The arithmetic of one launch of each kernel op, on the device that skips least.
using LaunchFlops = llvm::MapVector<Operation *, double>;

/// `sharded` is the function as it was before partitioning, which knows the global positions of
/// each local shard. With `inputs`, masks are followed through their data, and the report's
/// attentions get their balance.
LaunchFlops predictFlops(func::FuncOp fused, const KernelTable &kernels, func::FuncOp sharded,
                         const TensorFile *inputs, Report &report);

} // namespace mw
