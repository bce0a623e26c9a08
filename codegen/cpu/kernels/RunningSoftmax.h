// The online softmax of a tile of queries, which takes the keys a tile at a time.
//
// A weight is exp(score - shift). As in FlashAttention-4, a query's shift follows its maximum only
// once that has outgrown it by a margin, so the outputs are seldom rescaled. A tile's weights can
// then be computed before its maximum is known, while its scores are still being multiplied.
// In the rare tile that does raise a shift, that speculation is thrown away. Both ways give the
// same bits, so no query's result depends on its neighbours.
#pragma once

#include "codegen/cpu/kernels/Packing.h"

namespace mw::cpu {

/// Vectors run along the queries. All panels have the same pitch, which is their width too.
struct RunningSoftmax {
  /// The rows of `statistics`.
  static constexpr int64_t kMaximum = 0, kSum = 1, kShift = 2, kStatistics = 3;

  Panel statistics;
  Panel outputs; ///< [e, query], weighted but not divided by the sums.
  int64_t features;
  /// Scratch: the scores, [key, query], which become weights in place.
  Panel scores;
  /// Scores are multiplied by this first. It is positive.
  double scale;
  /// Whether each row of weights holds two keys, as a pair of bf16.
  bool takesPairs;

  /// Goes on from the maxima and the sums in `statistics`, to which the outputs are relative.
  void start() const;
  /// Turns a whole tile of scores into weights.
  void update(Expr keyCount) const;
  /// Makes the sums and the outputs relative to the true maxima again.
  void finish() const;

  /// Whether each query has a shift to speculate with, which it gets from the first key it sees.
  Expr hasShifts() const;
  /// Has `multiply` make the scores, `keysAtOnce` at a time from the key that it is given, and
  /// weighs each batch under the present shifts. The processor runs those exponentials beside the
  /// next batch's multiply-adds. If a shift has to rise, this gives false, and only the scratch has
  /// changed.
  Expr speculate(Expr keyCount, int64_t keysAtOnce, function_ref<void(Expr)> multiply) const;
};

} // namespace mw::cpu
