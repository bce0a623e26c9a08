// Attention on tensor cores, with the structure of FlashAttention-2. A warp has 16 or 32 rows,
// whose scores, softmax and outputs stay in its registers. Where a tile has too few rows for its
// warps, as in decoding, they divide its keys too, and merge their results at the end. Values that
// are too wide for one warp's registers, as latent attention's are, are divided among warps that
// each compute the scores.
#pragma once

#include "OnlineSoftmax.cuh"
#include "Pipeline.cuh"
#include "SharedTile.cuh"

namespace mw {

/// The values that the mask hides may be garbage, and a tensor core would multiply them by their
/// weight of 0. This zeroes what is not finite, and remembers the keys that it belonged to.
template <i32 Threads>
class GarbageFilter {
public:
  __device__ explicit GarbageFilter(SharedMemory &memory) : removed(memory.take<u32>(4)) {}

  /// A barrier must follow before `apply`.
  __device__ void reset() const {
    if (threadIdx.x < 4)
      removed[threadIdx.x] = 0;
  }

  /// Gives the keys from `firstKey` on that had garbage, as a line of a `WarpMask`.
  template <typename T, i32 Keys, i32 E>
  __device__ u32 apply(SharedTile<T, Keys, E> values, i32 firstKey) const {
#pragma unroll 1
    for (u32 index = threadIdx.x; index < Keys * values.kChunks; index += Threads) {
      const u32 key = index / values.kChunks;
      T *chunk = values.at(key, index % values.kChunks * 8);
      if (hasGarbage(chunk)) {
        storeAligned(chunk, Pack<u32, 4>{});
        atomicOr(&removed[key % 8 / 2], 1U << (key / 8 * 2 + key % 2));
      }
    }
    __syncthreads();
    return removed[laneInWarp() % 4] >> firstKey / 4;
  }

private:
  /// A word for each thread of a quad.
  u32 *removed;
};

/// One warp's part of a block's work.
template <typename Problem, typename Tiles>
class ForwardWarp {
  using Element = typename Problem::Element;
  using Block = AttentionBlock<Problem, Tiles>;
  static constexpr i32 kColumnWarps = Problem::kE > 256 ? 2 : 1,
                       kColumns = Problem::kE / kColumnWarps;
  static constexpr i32 kRowWarps = Tiles::kRows / 16 * kColumnWarps < Tiles::kWarps
                                       ? Tiles::kRows / 16
                                       : Tiles::kWarps / kColumnWarps;
  /// The warps that have the same keys.
  static constexpr i32 kTeamWarps = kRowWarps * kColumnWarps;

public:
  static constexpr i32 kKeyWarps = Tiles::kWarps / kTeamWarps;
  static constexpr i32 kRows = Tiles::kRows / kRowWarps, kKeys = Tiles::kKeys / kKeyWarps;
  using Rows = OnlineSoftmax<Problem, kRows, kKeys, kColumns>;
  using Scores = typename Rows::Scores;

  __device__ explicit ForwardWarp(const Block &block) : block(block) {}

  __device__ static i32 keyWarp() { return kKeyWarps == 1 ? 0 : warpInBlock() / kTeamWarps; }
  __device__ static i32 firstColumn() {
    return warpInBlock() / kRowWarps % kColumnWarps * kColumns;
  }
  __device__ static i32 firstRow() { return warpInBlock() % kRowWarps * kRows; }
  __device__ static i32 firstKey() { return keyWarp() * kKeys; }

  __device__ void score(i32 visit, Scores &scores) const {
    own.score(block.problem, scores, pairsOf(visit));
  }

  __device__ WarpMask<Scores> seenIn(i32 visit) const {
    return WarpMask<Scores>::where(
        [&](i32 row, i32 key) { return block.sees(visit, firstRow() + row, firstKey() + key); });
  }

  /// Turns scores into weights, and rescales the outputs to the new maxima.
  __device__ auto weigh(i32 visit, Scores &scores) {
    own.raiseMaxima(scores);
    own.rescale();
    own.exponentiate(block.problem, scores, pairsOf(visit));
    return scores.template rounded<Element>();
  }

  /// After the last visit. The warps with the first keys then have their rows' whole results, and
  /// the others are done. This overwrites the shared memory if there are others.
  __device__ void finish() {
    own.finish();
    if constexpr (kKeyWarps > 1)
      mergeKeyWarps();
  }

  /// All warps call this. `staging` is this warp's rows of the queries, which are no longer needed.
  template <typename Output, typename Staging>
  __device__ void store(RowStore<Problem, Output, Tiles::kParts> rows, Staging staging) {
    if constexpr (decltype(rows)::kResumes) {
      if (keyWarp() == 0)
        resume(rows.state);
      __syncthreads(); // The results may replace the state.
    }
    if (keyWarp() > 0)
      return;
    auto indexOf = [&](i32 row) { return block.part * rows.kAllRows + block.rowIndex(0, row); };
    unrolled<kLines>([&](i32 i) {
      if (laneInWarp() % 4 == 0 && firstColumn() == 0 && block.hasRow(0, row(i)))
        rows.store(block.part, block.rowIndex(0, row(i)), own.softmaxes[i]);
      if constexpr (Tiles::kParts == 1 && Problem::kNormalises)
        own.normalise(i);
    });
    auto outputsOf = [&](i32 row) {
      return rows.results.outputs + indexOf(row) * Problem::kE + firstColumn();
    };
    if constexpr (sizeof(Output) == 2 && kKeyWarps * kColumnWarps == 1 && Problem::kE % 8 == 0 &&
                  Problem::kE <= Problem::kD) {
      // A quad has only 16 bytes of a line at a time, so shared memory gathers whole lines.
      own.outputs.template rounded<Element>().storeTo(staging);
      syncWarp();
      constexpr u32 kChunks = Problem::kE / 8;
#pragma unroll 4
      for (u32 index = laneInWarp(); index < kRows * kChunks; index += kWarpSize)
        if (const i32 line = index / kChunks, e = index % kChunks * 8;
            block.hasRow(0, firstRow() + line))
          storeAligned(outputsOf(firstRow() + line) + e, loadPack<8>(staging.at(line, e)));
    } else {
      unrolled<kLines>([&](i32 i) {
        if (block.hasRow(0, row(i)))
          own.outputs.template storeLine<Problem::kE % 2 == 0>(i, outputsOf(row(i)), kColumns);
      });
    }
  }

  Rows own;

private:
  static constexpr i32 kLines = Rows::kLines;

  __device__ static i32 row(i32 i) { return firstRow() + Scores::line(i); }
  __device__ auto pairsOf(i32 visit) const {
    return [this, visit](i32 i, i32 j) {
      return block.pair(visit, row(i), firstKey() + Scores::column(j));
    };
  }

  __device__ void mergeKeyWarps() {
    constexpr i32 kTeam = kTeamWarps * kWarpSize, kOfLine = Rows::Outputs::kOwnColumns + 2;
    f32 *first = reinterpret_cast<f32 *>(sharedMemory()) + threadIdx.x % kTeam;
    auto slot = [&](i32 warp, i32 i, i32 j) -> f32 & {
      return first[(((warp - 1) * kLines + i) * kOfLine + j) * kTeam];
    };
    if (keyWarp() > 0) {
      own.outputs.forEach([&](i32 i, i32 j, f32 output) { slot(keyWarp(), i, j) = output; });
      unrolled<kLines>([&](i32 i) {
        slot(keyWarp(), i, kOfLine - 2) = own.softmaxes[i].max;
        slot(keyWarp(), i, kOfLine - 1) = own.softmaxes[i].sum;
      });
    }
    __syncthreads();
#pragma unroll 1
    for (i32 warp = 1; keyWarp() == 0 && warp < kKeyWarps; ++warp)
      unrolled<kLines>([&](i32 i) {
        own.merge(i, {slot(warp, i, kOfLine - 2), slot(warp, i, kOfLine - 1)},
                  [&](i32 j) { return slot(warp, i, j); });
      });
  }

  __device__ void resume(Triples<const f32, const f32> state) {
    unrolled<kLines>([&](i32 i) {
      if (block.hasRow(0, row(i)))
        own.resume(i, state, block.rowIndex(0, row(i)), firstColumn(), kColumns);
    });
  }

  const Block &block;
};

template <typename Tiles, typename Problem, typename Output>
__device__ void flashAttention(const Problem &problem,
                               RowStore<Problem, Output, Tiles::kParts> rows, u64 *flops) {
  using Warp = ForwardWarp<Problem, Tiles>;
  SharedMemory memory;
  const AttentionBlock<Problem, Tiles> block(problem, blockIdx.x, memory, flops);
  const OperandTiles<Operand::Query, Problem, Tiles> queries(block, memory);
  const OperandTiles<Operand::Key, Problem, Tiles> keys(block, memory);
  const OperandTiles<Operand::Value, Problem, Tiles> values(block, memory);
  const GarbageFilter<Tiles::kThreads> filter(memory);
  const auto ownQueries = queries.stage().from(Warp::firstRow(), 0);

  queries.fetch();
  auto pipeline = startPipeline<2, Tiles::kStages>(block, [&](i32 phase, i32 visit, i32 stage) {
    phase == 0 ? keys.fetch(visit, stage) : values.fetch(visit, stage);
  });
  Warp warp(block);
  for (; !pipeline.isDone(); pipeline.advance()) {
    const i32 visit = pipeline.visit, stage = pipeline.stage;
    const bool isFull = block.isFull(visit);

    pipeline.enter(0);
    typename Warp::Scores scores;
    scores.template addProduct<Problem::kD>(
        ownQueries, keys.stage(stage).from(Warp::firstKey(), 0).transposed());
    warp.score(visit, scores);
    WarpMask<typename Warp::Scores> seen;
    if (!isFull) {
      seen = warp.seenIn(visit);
      seen.apply(scores, -infinity());
      filter.reset();
    }
    const auto weights = warp.weigh(visit, scores);

    // With the barrier here the weights are rounded before the next matmul starts. Otherwise the
    // assembler interleaves the two, keeps the weights in f32 for their sums, and spills.
    pipeline.enter(1);
    if (Problem::kMasks && !isFull)
      warp.own.spoil(seen, filter.apply(values.stage(stage), Warp::firstKey()));
    warp.own.outputs.template addProduct<Warp::kKeys>(
        weights, values.stage(stage).from(Warp::firstKey(), Warp::firstColumn()));
  }

  pipeline.drain();

  warp.finish();
  warp.store(rows, ownQueries);
}

} // namespace mw
