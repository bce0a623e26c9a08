// Attention on sm_90a, with the structure of FlashAttention-3. A consumer starts the next tile's
// scores together with the last tile's weighted sum, and takes its softmax while that sum and then
// the other consumer's products run.
#pragma once

#include "HopperPipeline.cuh"
#include "OnlineSoftmax.cuh"

namespace mw {

template <i32 SharedBytes, typename Problem, typename Tiles, typename Output>
__device__ void hopperAttention(const Problem &problem, Schedule<Problem, Tiles> schedule,
                                OperandMaps maps, RowStore<Problem, Output, 1> store, u64 *flops) {
  using Element = typename Problem::Element;
  runAttentionPipeline<SharedBytes>(problem, schedule, maps, {}, flops, [&](auto &own) {
    OnlineSoftmax<Problem, 16, Tiles::kKeys, wholePanels(Problem::kE)> rows;
    WarpMatrix<16, Tiles::kKeys> scores;
    RoundedMatrix<Element, 16, Tiles::kKeys> weights;
    auto weighScores = [&] {
      auto pairOf = [&](i32 i, i32 j) { return own.pair(i, j); };
      rows.score(problem, scores, pairOf);
      if (!own.visit.isFull) {
        const auto seen = own.seen(problem);
        seen.apply(scores, -infinity());
        if (schedule.kSeeksGarbage && own.visit.hadGarbage)
          rows.spoil(seen, schedule.ofKeys(own.tile.corner).garbage[laneInWarp() % 4]);
      }
      rows.raiseMaxima(scores);
      rows.exponentiate(problem, scores, pairOf);
    };
    auto addValues = [&] {
      const u32 stage = own.seconds.receive();
      startAddingProduct(rows.outputs, weights, own.shared.seconds[stage].transposed());
      return stage;
    };

    if (own.visit.isLast) {
      own.releaseItem();
    } else {
      u32 stage = own.startVisit();
      own.multiplyFirsts(scores, stage);
      finishProducts<0>(scores);
      own.firsts.release(stage);
      weighScores();
      weights = scores.template rounded<Element>();

      while (!own.visit.isLast) {
        stage = own.startVisit();
        own.turns.take();
        own.multiplyFirsts(scores, stage);
        const u32 earlier = addValues();
        own.turns.pass();
        finishProducts<1>(scores);
        own.firsts.release(stage);
        weighScores();
        finishProducts<0>(rows.outputs);
        own.seconds.release(earlier);
        rows.rescale();
        weights = scores.template rounded<Element>();
      }

      own.releaseItem();
      stage = addValues();
      finishProducts<0>(rows.outputs);
      own.seconds.release(stage);
    }

    rows.finish();
    unrolled<2>([&](i32 i) {
      const bool exists = own.tile.hasRow(own.line(i));
      const i64 index = own.tile.rowIndex(own.line(i));
      if constexpr (Problem::kResumes) {
        if (exists)
          rows.resume(i, store.state, index, 0, Problem::kE);
        syncWarp(); // The results may replace the state.
      }
      if (!exists)
        return;
      if (laneInWarp() % 4 == 0)
        store.store(0, index, rows.softmaxes[i]);
      if constexpr (Problem::kNormalises)
        rows.normalise(i);
      rows.outputs.template storeLine<true>(i, store.results.outputs + index * Problem::kE,
                                            Problem::kE);
    });
  });
}

} // namespace mw
