// Finds the values that sum up rows and go back into them, as a softmax's maxima and sums do.
//
// If an axis shards the rows, these come from an all-reduce over it, and all of its devices need
// them again. To shard them across that axis would only add a gather to each use.
#pragma once

#include "ir/Ops.h"

namespace mw {

struct RowStatistic {
  ReduceOp reduction;
  /// Its result, and all that elementwise ops connect to that.
  SmallVector<Value> values;
};

std::vector<RowStatistic> findRowStatistics(func::FuncOp function);

} // namespace mw
