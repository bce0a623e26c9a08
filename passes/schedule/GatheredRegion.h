// Finds the ops that can work on a chunk of some gathered tokens while the next chunk is in flight.
#pragma once

#include "passes/block/TokenSplit.h"
#include "sharding/Collective.h"

#include "llvm/ADT/MapVector.h"

namespace mw {

struct GatheredRegion {
  StartOp gather;
  /// The gathered tensor, and the dimension along which `devices` tiles follow one another in it.
  WaitOp gathered;
  size_t dim;
  int64_t devices;
  /// In the order of their block. Each result has the tokens.
  llvm::MapVector<Operation *, TokenSplit> ops{};
  /// The reduce-scatters that hand the tokens back to as many devices, with the tokens' dimension.
  llvm::MapVector<WaitOp, size_t> scattered{};
  /// The other ops that need the region's results, and stand before its last op.
  SmallVector<Operation *> dependents{};

  bool contains(Value value) const {
    return value == gathered->getResult(0) || ops.contains(value.getDefiningOp());
  }
  size_t dimOf(Value inside) const;
  /// The values that other ops need whole.
  SmallVector<Value> escaping() const;
};

/// There is none unless `gather` is an all-gather of tokens that an einsum reads.
std::optional<GatheredRegion> findGatheredRegion(StartOp gather, const Mesh &mesh);

} // namespace mw
