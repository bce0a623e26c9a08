// Attention on tensor cores, in the manner of FlashAttention-2. Each warp has 16 rows, whose
// scores, softmax and outputs never leave its registers.
#pragma once

#include "Softmax.cuh"
#include "TensorCores.cuh"

namespace mw {

/// A masked value may be garbage, and a tensor core would multiply it by its weight of 0. This puts
/// zeros in place of each key's values that are not all finite, and marks the key.
template <i32 Threads, typename T, i32 Keys, i32 E>
__device__ void removeGarbage(SharedTile<T, Keys, E> values, bool *removed) {
  constexpr u16 kExponent = T::kIsBF16 ? 0x7F80 : 0x7C00;
  for (i32 key = threadIdx.x; key < Keys; key += Threads) {
    bool found = false;
#pragma unroll 1
    for (i32 chunk = 0; chunk < 2 * values.kSteps; ++chunk)
      for (T value : loadPack<8>(values.chunk(key, chunk)).elements)
        found |= (value.raw & kExponent) == kExponent;
    for (i32 chunk = 0; found && chunk < 2 * values.kSteps; ++chunk)
      storeAligned(values.chunk(key, chunk), Pack<u16, 8>{});
    removed[key] = found;
  }
  __syncthreads();
}

template <typename Tiles, typename Problem, typename Output>
__device__ void flashAttention(const Problem &problem,
                               RowStore<Problem, Output, Tiles::kParts> rows, u64 *flops) {
  using Scores = WarpSums<Tiles::kKeys>;
  SharedMemory memory;
  const AttentionBlock<Problem, Tiles> block(problem, memory, flops);
  const auto queries = SharedTile<typename Problem::Element, Tiles::kRows, Problem::kD>::in(memory);
  const auto passing = Operands<Problem, Tiles, false>::in(memory, 2);
  bool *removed = memory.take<bool>(Tiles::kKeys);
  queries.template fetch<Problem::kChunked, Tiles::kThreads>(
      block.rowCount(), [&](i32 row, i32 d) { return problem.query(block.pair(0, row, 0), d); });

  auto indexOf = [&](i32 half) { return block.rowIndex(0, Scores::line(half)); };
  WarpSums<Problem::kE> outputs;
  outputs.forEach(
      [&](i32 half, i32 e, f32 &output) { output = rows.firstOutput(indexOf(half), e); });
  // Until the end, each thread of a quad has a term of its rows' sums.
  const bool leadsQuad = laneInWarp() % 4 == 0;
  RunningSoftmax<f32> softmax[2] = {rows.firstSoftmax(indexOf(0)), rows.firstSoftmax(indexOf(1))};
  if (!leadsQuad)
    softmax[0].sum = softmax[1].sum = 0;

  auto attend = [&](i32 visit, i32 stage) {
    const auto [keys, values] = passing.stage(stage);
    u32 seen = ~0U, spoilt = 0;
    if (!block.isFull(visit)) {
      removeGarbage<Tiles::kThreads>(values, removed);
      seen = Scores::where([&](i32 row, i32 key) { return block.sees(visit, row, key); });
      spoilt = Scores::where([&](i32, i32 key) { return removed[key]; });
    }

    Scores scores;
    scores.addProducts(queries, keys);
    f32 largest[2] = {-infinity(), -infinity()}, factors[2], unused;
    i32 slot = 0;
    scores.forEach([&](i32 half, i32 key, f32 &score) {
      score = problem.score(block.pair(visit, Scores::line(half), key), score * Problem::kScale,
                            unused);
      score = seen >> slot++ & 1 ? score : -infinity();
      largest[half] = fmax(largest[half], score);
    });
#pragma unroll
    for (i32 half = 0; half < 2; ++half)
      factors[half] = softmax[half].admit(Total<Max, f32>{largest[half]}.gather<4>());
    outputs.forEach([&](i32 half, i32, f32 &output) { output *= factors[half]; });

    scores.forEach([&](i32 half, i32 key, f32 &score) {
      score = softmax[half].weigh(score);
      softmax[half].sum += score;
      if constexpr (Problem::kDrops)
        score =
            score == 0 ? 0 : score * problem.dropout(block.pair(visit, Scores::line(half), key));
    });
    // A row that gives weight to such a key must come out as NaN.
    if (spoilt != 0) {
      slot = 0;
      scores.forEach([&](i32, i32, f32 &weight) {
        weight = (spoilt >> slot++ & 1) && weight != 0 ? notANumber() : weight;
      });
    }
    outputs.addWeighted(scores, values);
  };
  pipeline(block, [&](i32 visit, i32 stage) { passing.stage(stage).fetch(block, visit); }, attend);

#pragma unroll
  for (i32 half = 0; half < 2; ++half) {
    softmax[half].sum = Total<Sum, f32>{softmax[half].sum}.gather<4>();
    if (leadsQuad && Scores::line(half) < block.rowCount())
      rows.store(block.part, indexOf(half), softmax[half]);
  }
  outputs.forEach([&](i32 half, i32 e, f32 output) {
    if (Scores::line(half) < block.rowCount() && e < Problem::kE)
      rows.store(block.part, indexOf(half), softmax[half], e, output);
  });
}

} // namespace mw
