// How a loop over layers says that it is divided among the stages of a pipeline.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// On an `mw.scan`: the splits of its iterations, as a sharding of rank 1. They are also those of
/// the first dimension of all that it slices and stacks.
constexpr llvm::StringLiteral kStagesAttr = "mw.stages";
/// On such a loop once it is partitioned: its trip count on all stages together.
constexpr llvm::StringLiteral kLayersAttr = "mw.layers";
/// On a partitioned loop around those: the numbers of its results that differ between the stages.
constexpr llvm::StringLiteral kPerStageAttr = "mw.per_stage";

inline bool isStaged(Operation *op) { return op && op->hasAttr(kStagesAttr); }

/// Empty for any other op.
Splits stageSplitsOf(Operation *op, const Mesh &mesh);

/// The staged loops in `root`, in program order.
SmallVector<ScanOp> findStagedLoops(Operation *root);

/// What a loop slices, and then what it stacks.
SmallVector<Value> stacksAround(ScanOp loop);

/// If `stack` is only the next value of some state or carry, which its loop slices and nothing else
/// uses, then that operand. Otherwise null.
OpOperand *findReplacedOperand(OpResult stack);

} // namespace mw
