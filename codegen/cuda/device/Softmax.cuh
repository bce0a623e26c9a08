// The running softmax of a row, and the dense tensors that attention's kernels read and write.
#pragma once

#include "AttentionBlock.cuh"

namespace mw {

constexpr f32 kLog2OfE = 1.44269504f;

__device__ inline f32 softmaxExp(f32 x) { return quickExp2(x * kLog2OfE); }
__device__ inline f64 softmaxExp(f64 x) { return exp(x); }

/// For each row: the sum of exp(score - max) v, the largest score, and the sum of exp(score - max).
template <typename Output, typename Real>
struct Triples {
  Output *outputs = nullptr;
  Real *maxes = nullptr, *sums = nullptr;
};

template <typename Real>
struct RunningSoftmax {
  Real max = -infinity(), sum = 0;

  /// A row that has seen no key would otherwise subtract -inf from -inf.
  __device__ Real weigh(Real score) const {
    return softmaxExp(score - (max == -infinity() ? 0 : max));
  }

  /// Raises the maximum to a score, and gives the factor by which that changes all earlier weights.
  __device__ Real admit(Real score) {
    Real before = max;
    max = fmax(max, score);
    Real factor = weigh(before);
    sum *= factor;
    return factor;
  }

  __device__ Real normalised(Real output) const { return sum == 0 ? 0 : output / sum; }
};

/// Where a forward kernel's rows start from, and where they go. With several parts, each starts
/// afresh and leaves its own triples, for `mergeParts`.
template <typename Problem, typename Output, i32 Parts>
struct RowStore {
  using Real = typename Problem::Real;
  static constexpr bool kResumes = Parts == 1 && Problem::kResumes;
  static constexpr i64 kAllRows =
      i64(Problem::kBatch) * Problem::kQueries * Problem::kHeads * Problem::kGroups;

  Triples<const Real, const Real> state;
  Triples<Output, Real> results;

  __device__ RunningSoftmax<Real> firstSoftmax(i64 row) const {
    return kResumes ? RunningSoftmax<Real>{state.maxes[row], state.sums[row]}
                    : RunningSoftmax<Real>{};
  }
  __device__ Real firstOutput(i64 row, i32 e) const {
    return kResumes && e < Problem::kE ? state.outputs[row * Problem::kE + e] : 0;
  }

  __device__ void store(i32 part, i64 row, RunningSoftmax<Real> softmax) const {
    results.maxes[part * kAllRows + row] = softmax.max;
    results.sums[part * kAllRows + row] = softmax.sum;
  }
  __device__ void store(i32 part, i64 row, RunningSoftmax<Real> softmax, i32 e, Real output) const {
    results.outputs[(part * kAllRows + row) * Problem::kE + e] =
        Output(Parts == 1 && Problem::kNormalises ? softmax.normalised(output) : output);
  }
};

/// The second half of split-kv. A block takes one row.
template <i32 Parts, typename Problem, typename Output, typename Real>
__device__ void mergeParts(Triples<Real, Real> parts, RowStore<Problem, Output, 1> rows) {
  const i64 row = blockIdx.x, stride = rows.kAllRows;
  RunningSoftmax<Real> softmax = rows.firstSoftmax(row);
  // Each warp finds the row's statistics, with a lane for each part.
  Total<Max, Real> largest{-infinity()};
  for (i32 part = laneInWarp(); part < Parts; part += kWarpSize)
    largest.add(parts.maxes[part * stride + row]);
  const Real kept = softmax.admit(largest.template gather<kWarpSize>());
  auto factorOf = [&](i32 part) { return softmax.weigh(parts.maxes[part * stride + row]); };
  Total<Sum, Real> sum{0};
  for (i32 part = laneInWarp(); part < Parts; part += kWarpSize)
    sum.add(factorOf(part) * parts.sums[part * stride + row]);
  softmax.sum += sum.template gather<kWarpSize>();

  for (i32 e = threadIdx.x; e < Problem::kE; e += blockDim.x) {
    Real output = kept * rows.firstOutput(row, e);
#pragma unroll 16
    for (i32 part = 0; part < Parts; ++part)
      output += factorOf(part) * parts.outputs[(part * stride + row) * Problem::kE + e];
    rows.store(0, row, softmax, e, output);
  }
  __syncthreads(); // The results may replace the state.
  if (threadIdx.x == 0)
    rows.store(0, row, softmax);
}

/// The dense tensors of a backward kernel.
template <typename Real>
struct Gradients {
  const Real *maxes, *sums, *deltas;
  /// The queries' gradients so far, if the problem resumes.
  const Real *state;
  Real *queries, *keys, *values;
};

} // namespace mw
