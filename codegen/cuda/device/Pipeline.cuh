// The software pipeline that copies later tiles to shared memory while a block works on this one.
#pragma once

#include "Packs.cuh"

namespace mw {

/// A visit has `Phases`, each of which needs its own data. Shared memory holds `Stages` visits'
/// data, and all of it is in flight but that of the current phase. With two phases and one stage,
/// as in FlashAttention-2, the values arrive while the keys are used, and the next keys while the
/// values are.
///
/// `fetch(phase, visit, stage)` starts the copies of one phase. Copies that were started before the
/// pipeline arrive with its first phase.
template <i32 Phases, i32 Stages, typename Block, typename Fetch>
class Pipeline {
public:
  __device__ Pipeline(const Block &block, Fetch fetch)
      : visit(block.next(0)), block(block), fetch(fetch), ahead(visit) {
#pragma unroll
    for (i32 number = 0; number < kInFlight; ++number)
      start(number % Phases, number / Phases, /*isFirst=*/number == 0);
  }

  __device__ bool isDone() const { return visit == Block::kVisits; }

  /// Returns when the whole block has the data of this phase and has finished the one before, whose
  /// memory is then refilled. `prepare` may first change what this thread has copied.
  template <typename Prepare>
  __device__ void enter(i32 phase, Prepare prepare) {
    waitForGroups<kInFlight - 1>();
    prepare();
    __syncthreads();
    start((phase + Phases - 1) % Phases, phase > 0 ? stage : stage > 0 ? stage - 1 : Stages - 1);
  }
  __device__ void enter(i32 phase) {
    enter(phase, [] {});
  }

  __device__ void advance() {
    // If less than two visits are in flight, the next is the one that was started last.
    visit = kInFlight <= Phases ? ahead : block.next(visit + 1);
    stage = stage + 1 < Stages ? stage + 1 : 0;
  }

  /// Afterwards the block may use the shared memory for other things.
  __device__ void drain() const {
    waitForCopies();
    __syncthreads();
  }

  i32 visit, stage = 0;

private:
  static constexpr i32 kInFlight = Phases * Stages - 1;
  static_assert(kInFlight > 0);

  __device__ void start(i32 phase, i32 toStage, bool isFirst = false) {
    if (phase == 0 && !isFirst)
      ahead = block.next(ahead + 1);
    if (ahead != Block::kVisits)
      fetch(phase, ahead, toStage);
    commitCopies();
  }

  const Block &block;
  Fetch fetch;
  /// The latest visit whose copies have been started.
  i32 ahead;
};

template <i32 Phases, i32 Stages, typename Block, typename Fetch>
__device__ Pipeline<Phases, Stages, Block, Fetch> startPipeline(const Block &block, Fetch fetch) {
  return {block, fetch};
}

} // namespace mw
