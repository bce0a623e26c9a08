// How the tensor cores' backward kernels recompute the softmax's weights from a row's statistics.
#pragma once

#include "Softmax.cuh"
#include "TensorCores.cuh"

namespace mw {

/// What the forward pass left of a whole row. The maximum and the sum stay apart, since a huge
/// maximum would absorb the sum's logarithm.
struct alignas(16) RowStatistics {
  f32 max, sum, delta;

  /// Replaces the sum by its logarithm. A row whose sum is 0 then gives every key a weight of 0.
  __device__ void prepare() {
    *this = sum == 0 ? RowStatistics{infinity(), 0, 0} : RowStatistics{max, log2(sum), delta};
  }

  /// Already prepared.
  __device__ static RowStatistics of(Gradients<f32> gradients, i64 row) {
    RowStatistics statistics{gradients.maxes[row], gradients.sums[row], gradients.deltas[row]};
    statistics.prepare();
    return statistics;
  }
};

/// Turns q . k into the weight that the value had, and outputGrad . v into the gradient of the
/// scaled score. `row` is prepared.
template <typename Problem>
__device__ void recomputeWeight(const Problem &problem, Pair at, const RowStatistics &row,
                                f32 &product, f32 &gradient) {
  f32 derivative = 1;
  const f32 score = problem.score(at, roundedProduct(product, Problem::kScale), derivative);
  const f32 weight = quickExp2((score - row.max) * kLog2OfE - row.sum), kept = problem.dropout(at);
  product = weight * kept;
  gradient = weight * (kept * gradient - row.delta) * derivative;
  if constexpr (Problem::kChangesScores)
    if (score == -infinity() || row.max == infinity())
      product = gradient = 0;
}

/// Scales line `i` of the sums, and adds it to what the row had before.
template <typename Problem, typename Sums>
__device__ void storeQueryGrad(Gradients<f32> gradients, i64 row, Sums &sums, i32 i) {
  constexpr bool kInPairs = Problem::kD % 2 == 0;
  using Totals = WarpMatrix<16, Problem::kD>;
  Totals totals;
  if constexpr (Problem::kResumes)
    totals.template loadLine<kInPairs>(0, gradients.state + row * Problem::kD, Problem::kD);
  unrolled<Totals::kOwnColumns>([&](i32 j) { totals.at(0, j) += sums.at(i, j) * Problem::kScale; });
  totals.template storeLine<kInPairs>(0, gradients.queries + row * Problem::kD, Problem::kD);
}

} // namespace mw
