// The ops that work on all of an attention's scores.
#pragma once

#include "passes/normalise/recognise/Match.h"

namespace mw::recognise {

/// All that follows from the product of queries and keys without another einsum, in the forward
/// pass and in any backward one.
struct ScoreRegion {
  /// Nothing unless `softmax` takes an elementwise function of an einsum's result, and is summed
  /// along one dimension.
  static std::optional<ScoreRegion> around(Operation *softmax);

  /// The einsum of queries and keys, with `kKey` for the dimension that the softmax is over.
  View product;
  /// The exponentials, or the softmax's result.
  View exponentials;
  /// The results of the region's ops, the product first.
  llvm::SetVector<Value> values;
  /// Their uses by einsums, and by ops that the region cannot follow, such as a loop's yield.
  SmallVector<OpOperand *> einsumUses, escapes;

  /// Whether the product pairs each token with each, as that of self-attention does and that of a
  /// classifier does not.
  bool isQuadratic() const;
};

/// A loop that JAX has differentiated stacks each iteration's scores for a second loop. This has
/// the second compute them again from the queries and the keys, which are stacked in their place.
/// Says whether anything changed.
bool recomputeStackedScores(const ScoreRegion &region);

} // namespace mw::recognise
