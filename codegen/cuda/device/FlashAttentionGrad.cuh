// Attention's backward pass on tensor cores. One kernel holds rows and one holds keys, and each
// recomputes the weights, so that every gradient has one owner and no sum needs an atomic.
#pragma once

#include "Softmax.cuh"
#include "TensorCores.cuh"

namespace mw {

template <typename Tiles, typename Problem>
__device__ void flashQueryGrad(const Problem &problem, Gradients<f32> gradients, u64 *flops) {
  using Scores = WarpSums<Tiles::kKeys>;
  SharedMemory memory;
  const AttentionBlock<Problem, Tiles> block(problem, memory, flops);
  const auto held = Operands<Problem, Tiles, true>::in(memory);
  const auto passing = Operands<Problem, Tiles, false>::in(memory, 2);
  held.fetch(block);
  auto indexOf = [&](i32 half) { return block.rowIndex(0, Scores::line(half)); };
  const RowStatistics<f32> statistics[2] = {gradients.ofRow(indexOf(0)),
                                            gradients.ofRow(indexOf(1))};

  WarpSums<Problem::kD> sums;
  auto meet = [&](i32 visit, i32 stage) {
    const auto [keys, values] = passing.stage(stage);
    const u32 seen = block.isFull(visit) ? ~0U : Scores::where([&](i32 row, i32 key) {
      return block.sees(visit, row, key);
    });
    Scores weights, scoreGrads;
    weights.addProducts(held.byD, keys);
    scoreGrads.addProducts(held.byE, values);
    i32 slot = 0;
    weights.forEach([&](i32 half, i32 key, f32 &weight) {
      weighAgain(problem, block.pair(visit, Scores::line(half), key), seen >> slot & 1,
                 statistics[half], weight, scoreGrads[slot]);
      ++slot;
    });
    sums.addWeighted(scoreGrads, keys);
  };
  pipeline(block, [&](i32 visit, i32 stage) { passing.stage(stage).fetch(block, visit); }, meet);

  sums.forEach([&](i32 half, i32 d, f32 sum) {
    if (i64 place = indexOf(half) * Problem::kD + d;
        Scores::line(half) < block.rowCount() && d < Problem::kD)
      gradients.queries[place] =
          (Problem::kResumes ? gradients.state[place] : 0) + sum * Problem::kScale;
  });
}

/// Scores are transposed here, so that a warp's lines are keys. The registers hold the sums of so
/// many columns, and wider heads are split into parts.
constexpr i32 kColumnsOfPart = 128;

template <typename Tiles, typename Problem>
__device__ void flashKeyGrad(const Problem &problem, Gradients<f32> gradients) {
  using Scores = WarpSums<Tiles::kRows>;
  SharedMemory memory;
  const AttentionBlock<Problem, Tiles> block(problem, memory, nullptr);
  const auto held = Operands<Problem, Tiles, false>::in(memory);
  const auto passing = Operands<Problem, Tiles, true>::in(memory, 2);
  auto *statistics = memory.take<RowStatistics<f32>>(2 * Tiles::kRows);
  held.fetch(block);

  const i32 first = block.part * kColumnsOfPart;
  WarpSums<(Problem::kD < kColumnsOfPart ? Problem::kD : kColumnsOfPart)> keySums;
  WarpSums<(Problem::kE < kColumnsOfPart ? Problem::kE : kColumnsOfPart)> valueSums;
  auto fetch = [&](i32 visit, i32 stage) {
    passing.stage(stage).fetch(block, visit);
    for (i32 row = threadIdx.x; row < Tiles::kRows; row += Tiles::kThreads)
      statistics[stage * Tiles::kRows + row] = gradients.ofRow(block.rowIndex(visit, row));
  };
  auto meet = [&](i32 visit, i32 stage) {
    const auto [queries, outputGrads] = passing.stage(stage);
    const u32 seen = block.isFull(visit) ? ~0U : Scores::where([&](i32 key, i32 row) {
      return block.sees(visit, row, key);
    });
    Scores weights, scoreGrads;
    weights.addProducts(held.byD, queries);
    scoreGrads.addProducts(held.byE, outputGrads);
    i32 slot = 0;
    weights.forEach([&](i32 half, i32 row, f32 &weight) {
      weighAgain(problem, block.pair(visit, row, Scores::line(half)), seen >> slot & 1,
                 statistics[stage * Tiles::kRows + row], weight, scoreGrads[slot]);
      ++slot;
    });
    valueSums.addWeighted(weights, outputGrads, first);
    keySums.addWeighted(scoreGrads, queries, first);
  };
  pipeline(block, fetch, meet);

  auto store = [&](auto &sums, f32 *results, i32 width, f32 factor) {
    sums.forEach([&](i32 half, i32 column, f32 sum) {
      if (Scores::line(half) < block.keyCount() && first + column < width)
        results[block.keyIndex(Scores::line(half)) * width + first + column] = sum * factor;
    });
  };
  store(keySums, gradients.keys, Problem::kD, Problem::kScale);
  store(valueSums, gradients.values, Problem::kE, 1);
}

} // namespace mw
