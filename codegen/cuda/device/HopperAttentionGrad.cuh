// Attention's backward pass on sm_90a. One kernel holds queries and another holds keys, and each
// recomputes the weights. That takes seven matmuls for a tile where five would do, but every sum
// stays in one thread's registers: there are no atomics, and no block waits for another.
#pragma once

#include "HopperPipeline.cuh"

namespace mw {

/// Waits for a visit, and gives its products of first operands and of second ones.
template <bool NeedsSeconds, typename Consumer, typename Scores>
__device__ u32 multiplyVisit(Consumer &own, Scores &scores, Scores &weightGrads) {
  const u32 stage = own.startVisit();
  own.seconds.receive();
  own.turns.take();
  own.multiplyFirsts(scores, stage);
  if constexpr (NeedsSeconds)
    own.multiplySeconds(weightGrads, stage);
  own.turns.pass();
  finishProducts<0>(scores, weightGrads);
  return stage;
}

template <i32 SharedBytes, typename Problem, typename Tiles>
__device__ void hopperQueryGrad(const Problem &problem, Schedule<Problem, Tiles> schedule,
                                OperandMaps maps, Gradients<f32> gradients, u64 *flops) {
  runAttentionPipeline<SharedBytes>(problem, schedule, maps, gradients, flops, [&](auto &own) {
    RowStatistics statistics[2];
    unrolled<2>([&](i32 i) {
      statistics[i] = RowStatistics::of(gradients, own.tile.rowIndex(own.line(i)));
    });
    WarpMatrix<16, wholePanels(Problem::kD)> sums;
    while (!own.visit.isLast) {
      WarpMatrix<16, Tiles::kKeys> weights, scoreGrads;
      const u32 stage = multiplyVisit<true>(own, weights, scoreGrads);
      own.seconds.release(stage);
      weights.forEach([&](i32 i, i32 j, f32 &weight) {
        recomputeWeight(problem, own.pair(i, j), statistics[i], weight, scoreGrads.at(i, j));
      });
      auto rounded = scoreGrads.template rounded<typename Problem::Element>();
      if (!own.visit.isFull)
        own.seen(problem).apply(rounded);
      startAddingProduct(sums, rounded, own.shared.firsts[stage].transposed());
      finishProducts<0>(sums);
      own.firsts.release(stage);
    }
    own.releaseItem();

    unrolled<2>([&](i32 i) {
      if (own.tile.hasRow(own.line(i)))
        storeQueryGrad<Problem>(gradients, own.tile.rowIndex(own.line(i)), sums, i);
    });
  });
}

/// Scores are transposed here, so that weights and their gradients are left operands as they are.
template <i32 SharedBytes, typename Problem, typename Tiles>
__device__ void hopperKeyGrad(const Problem &problem, Schedule<Problem, Tiles> schedule,
                              OperandMaps maps, Gradients<f32> gradients, u64 *flops) {
  using Element = typename Problem::Element;
  using Scores = WarpMatrix<16, Tiles::kRows>;
  constexpr bool kForKeys = Tiles::kKernel != HopperKernel::ValueGrads,
                 kForValues = Tiles::kKernel != HopperKernel::KeyGrads;
  runAttentionPipeline<SharedBytes>(problem, schedule, maps, gradients, flops, [&](auto &own) {
    WarpMatrix<16, wholePanels(Problem::kD)> keyGrads;
    WarpMatrix<16, wholePanels(Problem::kE)> valueGrads;
    while (!own.visit.isLast) {
      Scores weights, scoreGrads;
      const u32 stage = multiplyVisit<kForKeys>(own, weights, scoreGrads);
      weights.forEach([&](i32 i, i32 j, f32 &weight) {
        recomputeWeight(problem, own.pair(i, j), own.shared.statistics[stage][Scores::column(j)],
                        weight, scoreGrads.at(i, j));
      });
      auto roundedWeights = weights.template rounded<Element>();
      auto roundedGrads = scoreGrads.template rounded<Element>();
      if (!own.visit.isFull) {
        const auto seen = own.seen(problem);
        seen.apply(roundedWeights);
        seen.apply(roundedGrads);
      }
      if constexpr (kForKeys)
        pin(roundedGrads);
      if constexpr (kForValues)
        startAddingProduct(valueGrads, roundedWeights, own.shared.seconds[stage].transposed());
      if constexpr (kForKeys)
        startAddingProduct(keyGrads, roundedGrads, own.shared.firsts[stage].transposed());
      if constexpr (kForValues)
        finishProducts<kForKeys>(valueGrads);
      own.seconds.release(stage);
      if constexpr (kForKeys)
        finishProducts<0>(keyGrads);
      own.firsts.release(stage);
    }
    own.releaseItem();

    keyGrads.forEach([&](i32, i32, f32 &sum) { sum *= Problem::kScale; });
    unrolled<2>([&](i32 i) {
      if (!own.tile.hasKey(own.line(i)))
        return;
      const i64 index = own.tile.keyIndex(own.line(i));
      if constexpr (kForKeys)
        keyGrads.template storeLine<true>(i, gradients.keys + index * Problem::kD, Problem::kD);
      if constexpr (kForValues)
        valueGrads.template storeLine<true>(i, gradients.values + index * Problem::kE, Problem::kE);
    });
  });
}

} // namespace mw
