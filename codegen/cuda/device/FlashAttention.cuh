// Attention on tensor cores, with the structure of FlashAttention-2. A warp has 16 or 32 rows,
// whose scores, softmax and outputs stay in its registers. Where a tile has too few rows for its
// warps, as in decoding, they divide its keys too, and merge their results at the end. Values that
// are too wide for one warp's registers, as latent attention's are, are divided among warps that
// each compute the scores.
#pragma once

#include "Pipeline.cuh"
#include "SharedTile.cuh"
#include "Softmax.cuh"
#include "TensorCores.cuh"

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
    // Adding one to an exponent of all ones carries into the sign's place.
    constexpr u32 kExponents = T::kIsBF16 ? 0x7F807F80 : 0x7C007C00,
                  kOnes = T::kIsBF16 ? 0x00800080 : 0x04000400, kSigns = 0x80008000;
#pragma unroll 1
    for (u32 index = threadIdx.x; index < Keys * values.kChunks; index += Threads) {
      const u32 key = index / values.kChunks;
      T *chunk = values.at(key, index % values.kChunks * 8);
      u32 carries = 0;
      for (u32 word : loadAligned<Pack<u32, 4>>(chunk).elements)
        carries |= (word & kExponents) + kOnes;
      if (carries & kSigns) {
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
  using Scores = WarpMatrix<kRows, kKeys>;
  using Outputs = WarpMatrix<kRows, kColumns>;

  __device__ explicit ForwardWarp(const Block &block) : block(block) {}

  __device__ static i32 keyWarp() { return kKeyWarps == 1 ? 0 : warpInBlock() / kTeamWarps; }
  __device__ static i32 firstColumn() {
    return warpInBlock() / kRowWarps % kColumnWarps * kColumns;
  }
  __device__ static i32 firstRow() { return warpInBlock() % kRowWarps * kRows; }
  __device__ static i32 firstKey() { return keyWarp() * kKeys; }

  /// Turns q . k into scores, in multiples of `kUnit`.
  __device__ void score(i32 visit, Scores &scores) const {
    if constexpr (!kDefersScale)
      scores.forEach([&](i32 i, i32 j, f32 &product) {
        f32 unused;
        product = block.problem.score(pair(visit, i, j), product * Problem::kScale, unused);
      });
  }

  __device__ WarpMask<Scores> seenIn(i32 visit) const {
    return WarpMask<Scores>::where(
        [&](i32 row, i32 key) { return block.sees(visit, firstRow() + row, firstKey() + key); });
  }

  /// `garbage` has the keys whose values were not finite.
  __device__ void spoil(const WarpMask<Scores> &seen, u32 garbage) {
    unrolled<kLines>([&](i32 i) { spoiltLines |= u32((seen.lines[i] & garbage) != 0) << i; });
  }

  /// The online softmax: turns scores into weights, and rescales the outputs to the new maxima.
  __device__ auto weigh(i32 visit, Scores &scores) {
    f32 shifts[kLines] = {}, factors[kLines];
    // Subtracting first keeps the largest weight at exactly 1, however large its score is.
    auto weightOf = [&](i32 i, f32 score) {
      return quickExp2((score - shifts[i]) * (kUnit * kLog2OfE));
    };
    unrolled<kLines>([&](i32 i) {
      f32 max = softmaxes[i].max;
      unrolled<Scores::kOwnColumns>([&](i32 j) { max = fmax(max, scores.at(i, j)); });
      max = acrossQuad(max, [](f32 a, f32 b) { return fmax(a, b); });
      shifts[i] = max == -infinity() ? 0 : max;
      factors[i] = weightOf(i, softmaxes[i].max);
      softmaxes[i] = {max, softmaxes[i].sum * factors[i]};
    });
    outputs.forEach([&](i32 i, i32, f32 &output) { output *= factors[i]; });
    scores.forEach([&](i32 i, i32, f32 &score) {
      score = weightOf(i, score);
      softmaxes[i].sum += score;
    });

    if constexpr (Problem::kDrops)
      scores.forEach([&](i32 i, i32 j, f32 &weight) {
        weight = weight == 0 ? 0 : weight * block.problem.dropout(pair(visit, i, j));
      });
    return scores.template rounded<Element>();
  }

  /// After the last visit. The warps with the first keys then have their rows' whole results, and
  /// the others are done. This overwrites the shared memory if there are others.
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
        rows.store(block.part, block.rowIndex(0, row(i)), softmaxes[i]);
      if constexpr (Tiles::kParts == 1 && Problem::kNormalises) {
        const f32 factor = softmaxes[i].normalised(1);
        unrolled<Outputs::kOwnColumns>([&](i32 j) { outputs.at(i, j) *= factor; });
      }
    });
    auto outputsOf = [&](i32 row) {
      return rows.results.outputs + indexOf(row) * Problem::kE + firstColumn();
    };
    if constexpr (sizeof(Output) == 2 && kKeyWarps * kColumnWarps == 1 && Problem::kE % 8 == 0 &&
                  Problem::kE <= Problem::kD) {
      // A quad has only 16 bytes of a line at a time, so shared memory gathers whole lines.
      outputs.template rounded<Element>().storeTo(staging);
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
          outputs.template storeLine<Problem::kE % 2 == 0>(i, outputsOf(row(i)), kColumns);
      });
    }
  }

  Outputs outputs;

private:
  static constexpr i32 kLines = Scores::kOwnLines;
  /// If nothing else changes the scores, the scale joins the exponential's own multiplication.
  static constexpr bool kDefersScale = !Problem::kChangesScores && Problem::kScale > 0;
  static constexpr f32 kUnit = kDefersScale ? Problem::kScale : 1;

  __device__ static i32 row(i32 i) { return firstRow() + Scores::line(i); }
  __device__ Pair pair(i32 visit, i32 i, i32 j) const {
    return block.pair(visit, row(i), firstKey() + Scores::column(j));
  }

  /// Merges the results of other keys into line `i`.
  template <typename OutputOf>
  __device__ void merge(i32 i, RunningSoftmax<f32> other, OutputOf outputOf) {
    const f32 kept = softmaxes[i].admit(other.max), factor = softmaxes[i].weigh(other.max);
    softmaxes[i].sum += factor * other.sum;
    unrolled<Outputs::kOwnColumns>(
        [&](i32 j) { outputs.at(i, j) = kept * outputs.at(i, j) + factor * outputOf(j); });
  }

  __device__ void mergeKeyWarps() {
    constexpr i32 kTeam = kTeamWarps * kWarpSize, kOfLine = Outputs::kOwnColumns + 2;
    f32 *own = reinterpret_cast<f32 *>(sharedMemory()) + threadIdx.x % kTeam;
    auto slot = [&](i32 warp, i32 i, i32 j) -> f32 & {
      return own[(((warp - 1) * kLines + i) * kOfLine + j) * kTeam];
    };
    if (keyWarp() > 0) {
      outputs.forEach([&](i32 i, i32 j, f32 output) { slot(keyWarp(), i, j) = output; });
      unrolled<kLines>([&](i32 i) {
        slot(keyWarp(), i, kOfLine - 2) = softmaxes[i].max;
        slot(keyWarp(), i, kOfLine - 1) = softmaxes[i].sum;
      });
    }
    __syncthreads();
#pragma unroll 1
    for (i32 warp = 1; keyWarp() == 0 && warp < kKeyWarps; ++warp)
      unrolled<kLines>([&](i32 i) {
        merge(i, {slot(warp, i, kOfLine - 2), slot(warp, i, kOfLine - 1)},
              [&](i32 j) { return slot(warp, i, j); });
      });
  }

  __device__ void resume(Triples<const f32, const f32> state) {
    unrolled<kLines>([&](i32 i) {
      if (!block.hasRow(0, row(i)))
        return;
      const i64 index = block.rowIndex(0, row(i));
      WarpMatrix<16, kColumns> earlier;
      earlier.template loadLine<Problem::kE % 2 == 0>(
          0, state.outputs + index * Problem::kE + firstColumn(), kColumns);
      merge(i, {state.maxes[index], state.sums[index]}, [&](i32 j) { return earlier.at(0, j); });
    });
  }

  const Block &block;
  /// Until `finish`, each thread of a quad has its own term of a sum.
  RunningSoftmax<f32> softmaxes[kLines];
  /// A bit for each line that has seen garbage, and so must come out as NaN.
  u32 spoiltLines = 0;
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
      warp.spoil(seen, filter.apply(values.stage(stage), Warp::firstKey()));
    warp.outputs.template addProduct<Warp::kKeys>(
        weights, values.stage(stage).from(Warp::firstKey(), Warp::firstColumn()));
  }

  pipeline.drain();

  warp.finish();
  warp.store(rows, ownQueries);
}

} // namespace mw
