// Attention in its plainest form: one thread takes one query past the keys, one at a time.
#pragma once

#include "Scalars.cuh"

namespace mw {

/// One query's softmax-weighted sum so far. `Real` is f32, or f64 for f64.
template <typename Real, int D, int E>
struct AttentionRow {
  Real output[E] = {};
  Real max = -infinity();
  Real sum = 0;

  /// Takes up where earlier keys left off.
  template <typename T>
  __device__ void resume(i64 row, const T *outputs, const Real *maxes, const Real *sums) {
    for (int e = 0; e < E; ++e)
      output[e] = Real(outputs[row * E + e]);
    max = maxes[row];
    sum = sums[row];
  }

  /// `query(d)`, `key(k, d)` and `value(k, e)` load elements. `score(k, s)` changes a scaled
  /// product, and `dropout(k)` is a factor for the key's weight in the output alone. A key that is
  /// not seen is not read, so it may hold NaN.
  template <typename Query, typename Key, typename Value, typename Score, typename Sees,
            typename Dropout>
  __device__ void attend(i64 keys, Real scale, Query query, Key key, Value value, Score score,
                         Sees sees, Dropout dropout) {
    for (i64 k = 0; k < keys; ++k) {
      if (!sees(k))
        continue;
      Real product = 0;
      for (int d = 0; d < D; ++d)
        product += Real(query(d)) * Real(key(k, d));
      Real s = score(k, product * scale);
      if (s == -infinity()) // It has no weight, and -inf minus -inf would be NaN.
        continue;

      Real newMax = maximum(max, s);
      Real kept = exp(max - newMax), weight = exp(s - newMax), used = weight * dropout(k);
      for (int e = 0; e < E; ++e)
        output[e] = output[e] * kept + used * Real(value(k, e));
      sum = sum * kept + weight;
      max = newMax;
    }
  }

  __device__ void normalise() {
    for (int e = 0; e < E; ++e)
      output[e] = sum == 0 ? 0 : output[e] / sum;
  }

  template <typename T>
  __device__ void store(i64 row, T *outputs, Real *maxes, Real *sums) const {
    for (int e = 0; e < E; ++e)
      outputs[row * E + e] = T(output[e]);
    maxes[row] = max;
    sums[row] = sum;
  }
};

} // namespace mw
