// The rows of one warp in a forward kernel on tensor cores: their running softmax and their
// outputs.
#pragma once

#include "Softmax.cuh"
#include "TensorCores.cuh"

namespace mw {

/// For each tile of `Keys`, a kernel calls `score`, masks, and calls `raiseMaxima`. It then calls
/// `exponentiate`, and `rescale` before it adds the weighted values. `pairOf(i, j)` is the query
/// and the key of a thread's element of the scores.
template <typename Problem, i32 Rows, i32 Keys, i32 Columns>
class OnlineSoftmax {
public:
  using Scores = WarpMatrix<Rows, Keys>;
  using Outputs = WarpMatrix<Rows, Columns>;
  static constexpr i32 kLines = Scores::kOwnLines;

  /// Turns q . k into scores, in multiples of `kUnit`.
  template <typename PairOf>
  __device__ static void score(const Problem &problem, Scores &scores, PairOf pairOf) {
    if constexpr (!kDefersScale)
      scores.forEach([&](i32 i, i32 j, f32 &product) {
        f32 unused;
        product = problem.score(pairOf(i, j), product * Problem::kScale, unused);
      });
  }

  /// `garbage` has the keys whose values were not finite.
  __device__ void spoil(const WarpMask<Scores> &seen, u32 garbage) {
    unrolled<kLines>([&](i32 i) { spoiltLines |= u32((seen.lines[i] & garbage) != 0) << i; });
  }

  __device__ void raiseMaxima(Scores &scores) {
    unrolled<kLines>([&](i32 i) {
      f32 max = softmaxes[i].max;
      unrolled<Scores::kOwnColumns>([&](i32 j) { max = fmax(max, scores.at(i, j)); });
      max = acrossQuad(max, [](f32 a, f32 b) { return fmax(a, b); });
      shifts[i] = max == -infinity() ? 0 : max;
      factors[i] = weightOf(i, softmaxes[i].max);
      softmaxes[i] = {max, softmaxes[i].sum * factors[i]};
    });
  }

  __device__ void rescale() {
    outputs.forEach([&](i32 i, i32, f32 &output) { output *= factors[i]; });
  }

  /// Turns scores into weights.
  template <typename PairOf>
  __device__ void exponentiate(const Problem &problem, Scores &scores, PairOf pairOf) {
    scores.forEach([&](i32 i, i32, f32 &score) {
      score = weightOf(i, score);
      softmaxes[i].sum += score;
    });
    if constexpr (Problem::kDrops)
      scores.forEach([&](i32 i, i32 j, f32 &weight) {
        weight = weight == 0 ? 0 : weight * problem.dropout(pairOf(i, j));
      });
  }

  /// After the last tile.
  __device__ void finish() {
    for (RunningSoftmax<f32> &softmax : softmaxes) {
      softmax.max = roundedProduct(softmax.max, kUnit);
      softmax.sum = acrossQuad(softmax.sum, [](f32 a, f32 b) { return a + b; });
    }
    if (Problem::kMasks && ballot(spoiltLines != 0))
      unrolled<kLines>([&](i32 i) {
        if (ballot(spoiltLines >> i & 1) >> (laneInWarp() & ~3) & 0xF)
          unrolled<Outputs::kOwnColumns>([&](i32 j) { outputs.at(i, j) = notANumber(); });
      });
  }

  /// Merges the results of other keys into line `i`.
  template <typename OutputOf>
  __device__ void merge(i32 i, RunningSoftmax<f32> other, OutputOf outputOf) {
    const f32 kept = softmaxes[i].admit(other.max), factor = softmaxes[i].weigh(other.max);
    softmaxes[i].sum += factor * other.sum;
    unrolled<Outputs::kOwnColumns>(
        [&](i32 j) { outputs.at(i, j) = kept * outputs.at(i, j) + factor * outputOf(j); });
  }

  /// Merges some columns of a row of an earlier kernel's results into line `i`.
  __device__ void resume(i32 i, Triples<const f32, const f32> state, i64 row, i32 firstColumn,
                         i32 width) {
    WarpMatrix<16, Columns> earlier;
    earlier.template loadLine<Problem::kE % 2 == 0>(
        0, state.outputs + row * Problem::kE + firstColumn, width);
    merge(i, {state.maxes[row], state.sums[row]}, [&](i32 j) { return earlier.at(0, j); });
  }

  __device__ void normalise(i32 i) {
    const f32 factor = softmaxes[i].normalised(1);
    unrolled<Outputs::kOwnColumns>([&](i32 j) { outputs.at(i, j) *= factor; });
  }

  Outputs outputs;
  /// Until `finish`, each thread of a quad has its own term of a sum.
  RunningSoftmax<f32> softmaxes[kLines];

private:
  /// If nothing else changes the scores, the scale joins the exponential's own multiplication.
  static constexpr bool kDefersScale = !Problem::kChangesScores && Problem::kScale > 0;
  static constexpr f32 kUnit = kDefersScale ? Problem::kScale : 1;

  /// Subtracting first keeps the largest weight at exactly 1, however large its score is.
  __device__ f32 weightOf(i32 i, f32 score) const {
    return quickExp2((score - shifts[i]) * (kUnit * kLog2OfE));
  }

  f32 shifts[kLines], factors[kLines];
  /// A bit for each line that has seen garbage, and so must come out as NaN.
  u32 spoiltLines = 0;
};

} // namespace mw
