// The prefix scan across devices, which shards prefix sums and linear recurrences along their
// length.
#pragma once

#include "passes/partition/ShardRuns.h"

namespace mw {

/// What a run of tokens does to the state that it is given, as one or more tensors.
using RunSummary = SmallVector<Value, 2>;

struct PrefixScan {
  const ShardRuns &runs;
  /// The dimension of each summary's tensors that has an entry for each run.
  size_t dim;
  /// Whether the last run comes first.
  bool reverse;
  /// The summary of two stretches, of which `earlier` comes first in the scan's order. It is
  /// associative.
  function_ref<RunSummary(const RunSummary &earlier, const RunSummary &later)> combine;
  /// What is scanned, for the collectives' cause.
  StringRef subject;

  /// For each run, the summary of all that come before it, or zeros for the first. It takes
  /// 1 + log2(runs - 1) hops, and holds no more than two summaries for each run.
  RunSummary ofEarlierRuns(const RunSummary &own) const;
};

/// A device's tile of the result of a prefix sum.
Value partitionCumsum(DeviceBuilder &b, CumsumOp op, Value tile);

} // namespace mw
