// Finds the ops among which a wide tensor lives and dies: an MLP, or an output layer with its loss,
// or the backward pass of either.
#pragma once

#include "passes/block/TokenSplit.h"

#include "llvm/ADT/MapVector.h"

namespace mw {

/// Ops of one block that can run together, on some of the tokens at a time.
struct WideRegion {
  /// In the order of their block.
  llvm::MapVector<Operation *, TokenSplit> ops;
  /// The other ops that use the region's results, and stand before its last op.
  SmallVector<Operation *> dependents;

  /// Whether an op outside the region uses `result`.
  bool escapes(Value result) const;
};

/// The region around `seed`, whose tokens run along dimension `dim` of its result. There is none if
/// the einsum does not widen its tokens, or if some wide tensor would have to exist whole anyway.
std::optional<WideRegion> findWideRegion(Contraction seed, size_t dim);

} // namespace mw
