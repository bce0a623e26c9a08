// Attention's backward pass on tensor cores. As in FlashAttention-2, a block holds a tile of keys
// with their gradients, visits the rows, and does five matmuls for each tile. The queries'
// gradients are an `OrderedSum` over the blocks, unless the tiling leaves them to
// FlashQueryGrad.cuh.
#pragma once

#include "OrderedSum.cuh"
#include "Pipeline.cuh"
#include "RecomputedWeights.cuh"
#include "SharedTile.cuh"
#include "TensorCores.cuh"

namespace mw {

/// A dimension of a head, of which each of `Parts` blocks has some columns. Registers cannot hold
/// the gradients of a wide head whole.
template <i32 Size, i32 Parts>
struct ColumnSplit {
  static constexpr i32 kWidth = Parts == 1 ? Size : ceilDivide(Size, 16 * Parts) * 16;

  __device__ static i32 first(i32 part) { return part * kWidth; }
  __device__ static i32 width(i32 part) {
    return kWidth * Parts == Size ? kWidth : minimum(+kWidth, Size - first(part));
  }
};

/// The statistics of the visited rows, which travel through the pipeline with them.
template <typename Block, typename Tiles>
class StatisticsTiles {
public:
  __device__ StatisticsTiles(const Block &block, SharedMemory &memory, Gradients<f32> gradients)
      : block(block), gradients(gradients),
        rows(memory.take<RowStatistics>(Tiles::kStages * Tiles::kRows)) {}

  __device__ RowStatistics *stage(i32 number) const { return rows + number * Tiles::kRows; }

  __device__ void fetch(i32 visit, i32 toStage) const {
    forOwnRows([&](i32 row) {
      const i64 index = block.rowIndex(visit, row);
      copyWordAsync(&stage(toStage)[row].max, gradients.maxes + index);
      copyWordAsync(&stage(toStage)[row].sum, gradients.sums + index);
      copyWordAsync(&stage(toStage)[row].delta, gradients.deltas + index);
    });
  }
  __device__ void prepare(i32 number) const {
    forOwnRows([&](i32 row) { stage(number)[row].prepare(); });
  }

private:
  template <typename Visit>
  __device__ static void forOwnRows(Visit visit) {
    unrolled<ceilDivide(Tiles::kRows, Tiles::kThreads)>([&](i32 round) {
      if (const i32 row = round * Tiles::kThreads + opaque(threadIdx.x); row < Tiles::kRows)
        visit(row);
    });
  }

  const Block &block;
  Gradients<f32> gradients;
  RowStatistics *rows;
};

/// A warp's part of what one tile of keys adds to the gradients of a tile of rows. The sum is over
/// all the block's keys, so the warps divide the rows and the columns.
template <typename Problem, typename Tiles>
class QueryGradTerm {
  using Split = ColumnSplit<Problem::kD, Tiles::kParts>;
  static constexpr i32 kRowWarps =
      Tiles::kRows / 32 < Tiles::kWarps ? ceilDivide(Tiles::kRows, 32) : Tiles::kWarps;
  static constexpr i32 kRows = Tiles::kRows / kRowWarps, kColumnWarps = Tiles::kWarps / kRowWarps;
  static constexpr i32 kColumns = ceilDivide(Split::kWidth, 16 * kColumnWarps) * 16;
  using Sums = WarpMatrix<kRows, kColumns>;

public:
  /// Starts to load the gradients so far.
  __device__ QueryGradTerm(const AttentionBlock<Problem, Tiles> &block, i32 visit, f32 *gradients)
      : block(block), visit(visit), gradients(gradients) {
    forEachLine([&](i32 i, f32 *line) { totals.template loadLine<kInPairs>(i, line, width()); });
  }

  /// The operands are [row, key] and [key, d].
  template <typename ScoreGrads, typename Keys>
  __device__ void add(ScoreGrads scoreGrads, Keys keys) {
    Sums sums;
    sums.template addProduct<Tiles::kKeys>(scoreGrads.from(firstRow(), 0),
                                           keys.from(0, firstColumn()), width());
    totals.forEach([&](i32 i, i32 j, f32 &total) { total += sums.at(i, j) * Problem::kScale; });
    forEachLine([&](i32 i, f32 *line) { totals.template storeLine<kInPairs>(i, line, width()); });
  }

private:
  static constexpr bool kInPairs = Problem::kD % 2 == 0;

  __device__ static i32 firstRow() { return warpInBlock() % kRowWarps * kRows; }
  __device__ static i32 withinPart() { return warpInBlock() / kRowWarps * kColumns; }
  __device__ i32 firstColumn() const { return Split::first(block.part) + withinPart(); }
  __device__ i32 width() const {
    return kColumns * kColumnWarps * Tiles::kParts == Problem::kD
               ? kColumns
               : minimum(+kColumns, Split::width(block.part) - withinPart());
  }

  template <typename Visit>
  __device__ void forEachLine(Visit visitLine) const {
    unrolled<Sums::kOwnLines>([&](i32 i) {
      // Whole queries further on are a constant away.
      constexpr i32 kGroups = Problem::kGroups;
      const i32 row = firstRow() + Sums::line(0), further = 8 * i;
      f32 *near = gradients + firstColumn() +
                  block.rowIndex(block.rowAt(visit, row + further % kGroups)) * Problem::kD;
      if (block.hasRow(visit, row + further))
        visitLine(i, near + block.rowIndex({0, 0, 0, further / kGroups, 0}) * Problem::kD);
    });
  }

  const AttentionBlock<Problem, Tiles> &block;
  i32 visit;
  f32 *gradients;
  Sums totals;
};

/// Runs before a `flashKeyGrad` that adds to the queries' gradients. A thread takes `Count` of
/// them, and one of the `Counters`.
template <typename Problem, i32 Count, i64 Counters>
__device__ void startQueryGrad(Gradients<f32> gradients, u32 *counters) {
  constexpr i64 kElements =
      i64(Problem::kBatch) * Problem::kQueries * Problem::kHeads * Problem::kGroups * Problem::kD;
  const i64 thread = threadInGrid(), first = thread * Count;
  if (thread < Counters)
    counters[thread] = 0;
  if (first < kElements && gradients.state != gradients.queries)
    storeAligned(gradients.queries + first,
                 Problem::kResumes ? loadPack<Count>(gradients.state + first) : Pack<f32, Count>{});
}

/// Scores are transposed here, so that a warp's lines are keys, and the weights and the scores'
/// gradients are left operands just as they are in the registers. `counters` is one word for the
/// tickets and then one for each block, and is used only if the kernel `AddsQueryGrad`.
template <typename Tiles, bool AddsQueryGrad, typename Problem>
__device__ void flashKeyGrad(const Problem &problem, Gradients<f32> gradients, u32 *counters,
                             u64 *flops) {
  using Element = typename Problem::Element;
  using Block = AttentionBlock<Problem, Tiles>;
  using SplitD = ColumnSplit<Problem::kD, Tiles::kParts>;
  using SplitE = ColumnSplit<Problem::kE, Tiles::kParts>;
  constexpr i32 kOwnKeys = Tiles::kKeys / Tiles::kWarps;
  using Scores = WarpMatrix<kOwnKeys, Tiles::kRows>;

  SharedMemory memory;
  const Block block(problem, AddsQueryGrad ? takeTicket(counters, memory) : blockIdx.x, memory,
                    flops);
  const OperandTiles<Operand::Key, Problem, Tiles> keys(block, memory);
  const OperandTiles<Operand::Value, Problem, Tiles> values(block, memory);
  const OperandTiles<Operand::Query, Problem, Tiles> queries(block, memory);
  const OperandTiles<Operand::OutputGrad, Problem, Tiles> outputGrads(block, memory);
  const StatisticsTiles<Block, Tiles> statistics(block, memory, gradients);
  const auto allScoreGrads =
      SharedTile<Element, Tiles::kKeys, Tiles::kRows>::in(memory, AddsQueryGrad);
  const i32 chain = (block.b * Problem::kHeads + block.h) * Tiles::kParts + block.part;
  OrderedSum<Tiles::kThreads, Block::kVisits> order(counters + 1 + chain * Block::kKeyTiles,
                                                    block.held);

  keys.fetch();
  values.fetch();
  auto pipeline = startPipeline<1, Tiles::kStages>(block, [&](i32, i32 visit, i32 stage) {
    queries.fetch(visit, stage);
    outputGrads.fetch(visit, stage);
    statistics.fetch(visit, stage);
  });
  const i32 firstKey = warpInBlock() * kOwnKeys;
  WarpMatrix<kOwnKeys, SplitD::kWidth> keyGrads;
  WarpMatrix<kOwnKeys, SplitE::kWidth> valueGrads;
  for (; !pipeline.isDone(); pipeline.advance()) {
    const i32 visit = pipeline.visit, stage = pipeline.stage;
    pipeline.enter(0, [&] { statistics.prepare(stage); });
    if constexpr (AddsQueryGrad)
      order.reach(visit);

    Scores weights, scoreGrads;
    weights.template addProduct<Problem::kD>(keys.stage().from(firstKey, 0),
                                             queries.stage(stage).transposed());
    scoreGrads.template addProduct<Problem::kE>(values.stage().from(firstKey, 0),
                                                outputGrads.stage(stage).transposed());
    weights.forEach([&](i32 i, i32 j, f32 &weight) {
      const i32 row = Scores::column(j);
      recomputeWeight(problem, block.pair(visit, row, firstKey + Scores::line(i)),
                      statistics.stage(stage)[row], weight, scoreGrads.at(i, j));
    });
    // Rounding comes before the mask, since it halves the registers that are in use.
    auto roundedWeights = weights.template rounded<Element>();
    auto roundedGrads = scoreGrads.template rounded<Element>();
    if (!block.isFull(visit)) {
      const auto seen = WarpMask<Scores>::where(
          [&](i32 key, i32 row) { return block.sees(visit, row, firstKey + key); });
      seen.apply(roundedWeights);
      seen.apply(roundedGrads);
    }

    if constexpr (AddsQueryGrad)
      roundedGrads.storeTo(allScoreGrads.from(firstKey, 0));
    valueGrads.template addProduct<Tiles::kRows>(
        roundedWeights, outputGrads.stage(stage).from(0, SplitE::first(block.part)),
        SplitE::width(block.part));
    auto addKeyGrads = [&] {
      keyGrads.template addProduct<Tiles::kRows>(
          roundedGrads, queries.stage(stage).from(0, SplitD::first(block.part)),
          SplitD::width(block.part));
    };
    if constexpr (AddsQueryGrad) {
      order.waitFor(visit);
      __syncthreads();
      QueryGradTerm<Problem, Tiles> term(block, visit, gradients.queries);
      addKeyGrads(); // The term's loads arrive meanwhile.
      term.add(allScoreGrads.transposed(), keys.stage());
    } else {
      addKeyGrads();
    }
  }
  pipeline.drain();
  if constexpr (AddsQueryGrad)
    order.reach(Block::kVisits);

  keyGrads.forEach([&](i32, i32, f32 &sum) { sum *= Problem::kScale; });
  unrolled<Scores::kOwnLines>([&](i32 i) {
    const i32 key = firstKey + Scores::line(i);
    if (!block.hasKey(0, key))
      return;
    keyGrads.template storeLine<Problem::kD % 2 == 0>(
        i, gradients.keys + block.keyIndex(key) * Problem::kD + SplitD::first(block.part),
        SplitD::width(block.part));
    valueGrads.template storeLine<Problem::kE % 2 == 0>(
        i, gradients.values + block.keyIndex(key) * Problem::kE + SplitE::first(block.part),
        SplitE::width(block.part));
  });
}

} // namespace mw
