// Reads the parts of a report off the program, each at the stage that knows it.
#pragma once

#include "compiler/Assemble.h"
#include "compiler/report/Report.h"

namespace mw {

/// Before propagation.
std::vector<Report::RuleUse> describeRules(func::FuncOp normalised);

std::vector<Report::Attention> describeAttention(func::FuncOp sharded);

std::vector<Report::Block> describeBlocks(func::FuncOp fused);
std::vector<Report::Dispatch> describeExperts(func::FuncOp fused);

/// The arithmetic of one launch of each kernel op, on the device that skips least.
using LaunchFlops = llvm::MapVector<Operation *, double>;

/// `sharded` is the function as it was before partitioning, which knows the global positions of
/// each local shard.
LaunchFlops predictFlops(func::FuncOp fused, const KernelTable &kernels, func::FuncOp sharded);

void predictMemory(const Executable &executable, func::FuncOp sharded, const MemoryPlan &memory,
                   int threads, Report &report);

} // namespace mw
