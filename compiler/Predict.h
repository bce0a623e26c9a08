// Reads the parts of a report off the program, each at the stage that knows it.
#pragma once

#include "compiler/PredictFlops.h"
#include "compiler/report/Report.h"

namespace mw {

/// Before propagation.
std::vector<Report::RuleUse> describeRules(func::FuncOp normalised);

std::vector<Report::Attention> describeAttention(func::FuncOp sharded);

std::vector<Report::Block> describeBlocks(func::FuncOp fused);
std::vector<Report::Pipeline> describePipelines(func::FuncOp fused);
std::vector<Report::Dispatch> describeExperts(func::FuncOp fused);

void predictMemory(const Executable &executable, func::FuncOp sharded, const MemoryPlan &memory,
                   int threads, Report &report);

} // namespace mw
