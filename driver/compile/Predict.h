// Reads the parts of a report off the program, each at the stage that knows it.
#pragma once

#include "driver/compile/Assemble.h"
#include "driver/report/Report.h"

namespace mw {

/// Before propagation.
std::vector<Report::RuleUse> describeRules(func::FuncOp normalised);

std::vector<Report::Attention> describeAttention(func::FuncOp sharded);

/// `sharded` is the function as it was before partitioning, which knows where each tile lies.
int64_t predictFlops(func::FuncOp fused, const KernelTable &kernels, func::FuncOp sharded);

void predictMemory(const Executable &executable, const MemoryPlan &memory, int threads,
                   Report &report);

} // namespace mw
