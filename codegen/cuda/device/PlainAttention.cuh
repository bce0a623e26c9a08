// Attention without tensor cores, for f32, f64 and very wide heads. A tile's scores pass through
// shared memory, and each thread keeps some elements of the results.
#pragma once

#include "Softmax.cuh"

namespace mw {

/// The elements of a [Lines, Width] result that this thread keeps. Neighbours are coalesced.
template <typename Real, i32 Lines, i32 Width, i32 Threads>
struct ThreadElements {
  Real elements[ceilDivide(Lines * Width, Threads)] = {};

  template <typename Visit>
  __device__ void forEach(i32 lines, Visit visit) {
    for (i32 slot = 0; slot < ceilDivide(Lines * Width, Threads); ++slot)
      if (i32 index = slot * Threads + threadIdx.x; index < lines * Width)
        visit(index / Width, index % Width, elements[slot]);
  }
};

template <typename Real, typename Term>
__device__ Real sumOver(i32 count, Term term) {
  Real sum = 0;
  for (i32 index = 0; index < count; ++index)
    sum += term(index);
  return sum;
}

template <typename Problem>
__device__ auto queryTimesKey(const Problem &problem, Pair at) {
  using Real = typename Problem::Real;
  return sumOver<Real>(
      Problem::kD, [&](i32 d) { return Real(*problem.query(at, d)) * Real(*problem.key(at, d)); });
}

template <typename Tiles, typename Problem, typename Output>
__device__ void plainAttention(const Problem &problem,
                               RowStore<Problem, Output, Tiles::kParts> rows, u64 *flops) {
  using Real = typename Problem::Real;
  constexpr i32 kKeys = Tiles::kKeys;
  SharedMemory memory;
  const AttentionBlock<Problem, Tiles> block(problem, blockIdx.x, memory, flops);
  Real *scores = memory.take<Real>(Tiles::kRows * kKeys),
       *factors = memory.take<Real>(Tiles::kRows);
  auto *softmaxes = memory.take<RunningSoftmax<Real>>(Tiles::kRows);
  const i32 own = threadIdx.x, rowCount = block.rowCount();

  ThreadElements<Real, Tiles::kRows, Problem::kE, Tiles::kThreads> outputs;
  outputs.forEach(rowCount, [&](i32 row, i32 e, Real &output) {
    output = rows.firstOutput(block.rowIndex(0, row), e);
  });
  if (own < rowCount)
    softmaxes[own] = rows.firstSoftmax(block.rowIndex(0, own));

  for (i32 visit = block.next(0); visit < block.kVisits; visit = block.next(visit + 1)) {
    for (i32 index = own; index < rowCount * kKeys; index += Tiles::kThreads) {
      Pair at = block.pair(visit, index / kKeys, index % kKeys);
      Real unused;
      scores[index] = block.sees(visit, index / kKeys, index % kKeys)
                          ? problem.score(at, queryTimesKey(problem, at) * Problem::kScale, unused)
                          : -infinity();
    }
    __syncthreads();
    if (own < rowCount) {
      Real *weights = scores + own * kKeys, largest = -infinity();
      for (i32 key = 0; key < kKeys; ++key)
        largest = fmax(largest, weights[key]);
      factors[own] = softmaxes[own].admit(largest);
      softmaxes[own].sum += sumOver<Real>(kKeys, [&](i32 key) {
        Real weight = softmaxes[own].weigh(weights[key]);
        weights[key] = weight == 0 ? 0 : weight * problem.dropout(block.pair(visit, own, key));
        return weight;
      });
    }
    __syncthreads();
    outputs.forEach(rowCount, [&](i32 row, i32 e, Real &output) {
      // A value with no weight has no effect, even if it is NaN.
      output =
          output * factors[row] + sumOver<Real>(kKeys, [&](i32 key) {
            Real weight = scores[row * kKeys + key];
            return weight == 0 ? 0 : weight * Real(*problem.value(block.pair(visit, row, key), e));
          });
    });
    __syncthreads();
  }

  __syncthreads();
  outputs.forEach(rowCount, [&](i32 row, i32 e, Real output) {
    rows.store(block.part, block.rowIndex(0, row), softmaxes[row], e, output);
  });
  if (own < rowCount)
    rows.store(block.part, block.rowIndex(0, own), softmaxes[own]);
}

/// Turns q . k into the weight that the value had, and outputGrad . v into the gradient of the
/// scaled score.
template <typename Problem, typename Real>
__device__ void recomputeWeight(const Problem &problem, Pair at, Gradients<Real> gradients, i64 row,
                                Real &product, Real &gradient) {
  const Real sum = gradients.sums[row], kept = problem.dropout(at);
  Real derivative = 1, score = problem.score(at, product * Problem::kScale, derivative);
  Real weight = softmaxExp(score - gradients.maxes[row]) * (1 / sum);
  bool counts = score != -infinity() && sum != 0;
  product = counts ? weight * kept : 0;
  gradient = counts ? weight * (kept * gradient - gradients.deltas[row]) * derivative : 0;
}

/// For each visit, works out the tile's weights and its scores' gradients, as [row, key].
template <typename Problem, typename Tiles, typename Real, typename Use>
__device__ void forEachWeighedTile(const AttentionBlock<Problem, Tiles> &block,
                                   SharedMemory &memory, Gradients<Real> gradients, Use use) {
  const Problem &problem = block.problem;
  Real *weights = memory.take<Real>(Tiles::kRows * Tiles::kKeys),
       *scoreGrads = memory.take<Real>(Tiles::kRows * Tiles::kKeys);
  for (i32 visit = block.next(0); visit < block.kVisits; visit = block.next(visit + 1)) {
    for (i32 index = threadIdx.x; index < Tiles::kRows * Tiles::kKeys; index += Tiles::kThreads) {
      i32 row = index / Tiles::kKeys, key = index % Tiles::kKeys;
      weights[index] = scoreGrads[index] = 0;
      if (!block.sees(visit, row, key))
        continue;
      Pair at = block.pair(visit, row, key);
      weights[index] = queryTimesKey(problem, at);
      scoreGrads[index] = sumOver<Real>(Problem::kE, [&](i32 e) {
        return Real(*problem.outputGrad(at, e)) * Real(*problem.value(at, e));
      });
      recomputeWeight(problem, at, gradients, block.rowIndex(visit, row), weights[index],
                      scoreGrads[index]);
    }
    __syncthreads();
    use(visit, weights, scoreGrads);
    __syncthreads();
  }
}

template <typename Tiles, typename Problem, typename Real>
__device__ void plainQueryGrad(const Problem &problem, Gradients<Real> gradients, u64 *flops) {
  SharedMemory memory;
  const AttentionBlock<Problem, Tiles> block(problem, blockIdx.x, memory, flops);
  ThreadElements<Real, Tiles::kRows, Problem::kD, Tiles::kThreads> sums;
  forEachWeighedTile(block, memory, gradients,
                     [&](i32 visit, const Real *, const Real *scoreGrads) {
                       sums.forEach(block.rowCount(), [&](i32 row, i32 d, Real &sum) {
                         sum += sumOver<Real>(block.keyCount(visit), [&](i32 key) {
                           return scoreGrads[row * Tiles::kKeys + key] *
                                  Real(*problem.key(block.pair(visit, row, key), d));
                         });
                       });
                     });
  sums.forEach(block.rowCount(), [&](i32 row, i32 d, Real sum) {
    i64 place = block.rowIndex(0, row) * Problem::kD + d;
    gradients.queries[place] =
        (Problem::kResumes ? gradients.state[place] : 0) + sum * Problem::kScale;
  });
}

template <typename Tiles, typename Problem, typename Real>
__device__ void plainKeyGrad(const Problem &problem, Gradients<Real> gradients) {
  SharedMemory memory;
  const AttentionBlock<Problem, Tiles> block(problem, blockIdx.x, memory, nullptr);
  ThreadElements<Real, Tiles::kKeys, Problem::kD, Tiles::kThreads> keySums;
  ThreadElements<Real, Tiles::kKeys, Problem::kE, Tiles::kThreads> valueSums;
  forEachWeighedTile(block, memory, gradients,
                     [&](i32 visit, const Real *weights, const Real *scoreGrads) {
                       keySums.forEach(block.keyCount(), [&](i32 key, i32 d, Real &sum) {
                         sum += sumOver<Real>(block.rowCount(visit), [&](i32 row) {
                           return scoreGrads[row * Tiles::kKeys + key] *
                                  Real(*problem.query(block.pair(visit, row, key), d));
                         });
                       });
                       valueSums.forEach(block.keyCount(), [&](i32 key, i32 e, Real &sum) {
                         sum += sumOver<Real>(block.rowCount(visit), [&](i32 row) {
                           return weights[row * Tiles::kKeys + key] *
                                  Real(*problem.outputGrad(block.pair(visit, row, key), e));
                         });
                       });
                     });
  keySums.forEach(block.keyCount(), [&](i32 key, i32 d, Real sum) {
    gradients.keys[block.keyIndex(key) * Problem::kD + d] = sum * Problem::kScale;
  });
  valueSums.forEach(block.keyCount(), [&](i32 key, i32 e, Real sum) {
    gradients.values[block.keyIndex(key) * Problem::kE + e] = sum;
  });
}

} // namespace mw
