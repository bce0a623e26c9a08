// The queries' gradients alone, for a tiling that does not leave them to FlashAttentionGrad.cuh.
// This repeats two of that kernel's matmuls, but no block then waits for another.
#pragma once

#include "Pipeline.cuh"
#include "RecomputedWeights.cuh"
#include "SharedTile.cuh"
#include "TensorCores.cuh"

namespace mw {

template <typename Tiles, typename Problem>
__device__ void flashQueryGrad(const Problem &problem, Gradients<f32> gradients, u64 *flops) {
  constexpr i32 kOwnRows = Tiles::kRows / Tiles::kWarps;
  using Scores = WarpMatrix<kOwnRows, Tiles::kKeys>;
  SharedMemory memory;
  const AttentionBlock<Problem, Tiles> block(problem, blockIdx.x, memory, flops);
  const OperandTiles<Operand::Query, Problem, Tiles> queries(block, memory);
  const OperandTiles<Operand::OutputGrad, Problem, Tiles> outputGrads(block, memory);
  const OperandTiles<Operand::Key, Problem, Tiles> keys(block, memory);
  const OperandTiles<Operand::Value, Problem, Tiles> values(block, memory);

  queries.fetch();
  outputGrads.fetch();
  // The values go first, since the keys are needed to the end of a visit.
  auto pipeline = startPipeline<2, Tiles::kStages>(block, [&](i32 phase, i32 visit, i32 stage) {
    phase == 0 ? values.fetch(visit, stage) : keys.fetch(visit, stage);
  });
  const i32 firstRow = warpInBlock() * kOwnRows;
  RowStatistics statistics[Scores::kOwnLines];
  unrolled<Scores::kOwnLines>([&](i32 i) {
    statistics[i] = RowStatistics::of(gradients, block.rowIndex(0, firstRow + Scores::line(i)));
  });

  WarpMatrix<kOwnRows, Problem::kD> sums;
  for (; !pipeline.isDone(); pipeline.advance()) {
    const i32 visit = pipeline.visit, stage = pipeline.stage;
    pipeline.enter(0);
    Scores weights, scoreGrads;
    scoreGrads.template addProduct<Problem::kE>(outputGrads.stage().from(firstRow, 0),
                                                values.stage(stage).transposed());
    pipeline.enter(1);
    weights.template addProduct<Problem::kD>(queries.stage().from(firstRow, 0),
                                             keys.stage(stage).transposed());
    weights.forEach([&](i32 i, i32 j, f32 &weight) {
      recomputeWeight(problem, block.pair(visit, firstRow + Scores::line(i), Scores::column(j)),
                      statistics[i], weight, scoreGrads.at(i, j));
    });
    auto roundedGrads = scoreGrads.template rounded<typename Problem::Element>();
    if (!block.isFull(visit))
      WarpMask<Scores>::where([&](i32 row, i32 key) {
        return block.sees(visit, firstRow + row, key);
      }).apply(roundedGrads);
    sums.template addProduct<Tiles::kKeys>(roundedGrads, keys.stage(stage));
  }

  pipeline.drain();

  unrolled<Scores::kOwnLines>([&](i32 i) {
    if (const i32 row = firstRow + Scores::line(i); block.hasRow(0, row))
      storeQueryGrad<Problem>(gradients, block.rowIndex(0, row), sums, i);
  });
}

} // namespace mw
