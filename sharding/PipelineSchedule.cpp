#include "sharding/PipelineSchedule.h"

#include <algorithm>

namespace mw {

/// The ticks that one pass takes, from the first micro-batch's entry to the last one's exit.
static int64_t ticksOfPass(const PipelineSchedule &pipeline) {
  int64_t last = pipeline.microBatches - 1, stages = pipeline.stages;
  return (last / stages + 1) * stages * pipeline.rounds + last % stages;
}

/// The backward pass begins in the tick in which the first micro-batch ends its forward pass.
static int64_t firstBackwardTick(const PipelineSchedule &pipeline) {
  return pipeline.hasForward && pipeline.hasBackward ? pipeline.stages * pipeline.rounds - 1 : 0;
}

bool PipelineSchedule::isSound() const {
  auto isCount = [](int64_t count) { return count > 0 && count <= INT32_MAX; };
  return isCount(stages) && isCount(layers) && isCount(microBatches) && rounds > 0 &&
         rounds <= Split::kMostRounds && (hasForward || hasBackward);
}

int64_t PipelineSchedule::ticks() const { return firstBackwardTick(*this) + ticksOfPass(*this); }

std::optional<PipelineSchedule::Task> PipelineSchedule::taskAt(int64_t stage, int64_t tick,
                                                               bool isBackward) const {
  int64_t turn = isBackward ? tick - firstBackwardTick(*this) - (stages - 1 - stage) : tick - stage;
  int64_t microBatch = turn / (stages * rounds) * stages + turn % stages,
          round = turn / stages % rounds;
  if (turn < 0 || microBatch >= microBatches || !(isBackward ? hasBackward : hasForward))
    return std::nullopt;
  return Task{microBatch, isBackward ? rounds - 1 - round : round};
}

int64_t PipelineSchedule::layersOf(int64_t stage, int64_t round) const {
  return std::clamp<int64_t>(layers - (round * stages + stage) * chunkSize(), 0, chunkSize());
}

int64_t PipelineSchedule::layersOf(int64_t stage) const {
  int64_t total = 0;
  for (int64_t round = 0; round < rounds; ++round)
    total += layersOf(stage, round);
  return total;
}

int64_t PipelineSchedule::slots() const {
  return std::min(microBatches, rounds > 1 ? 2 * stages : 2 * stages - 1);
}

double PipelineSchedule::bubble() const {
  return 1 - static_cast<double>(microBatches * rounds) / static_cast<double>(ticksOfPass(*this));
}

/// Whether micro-batches enter the loop's pass, or leave it, at the first chunk and not at the
/// last.
static bool isAtFirstChunk(const StageLoop &loop) {
  return (loop.over == StageLoop::Over::Entering) != loop.isBackward;
}

int64_t StageLoop::extent() const {
  switch (over) {
  case Over::Ticks:
    return pipeline.ticks();
  case Over::Slot:
    return pipeline.slots();
  case Over::Layers:
    return pipeline.rounds * pipeline.chunkSize();
  default:
    return pipeline.microBatches;
  }
}

std::pair<int64_t, int64_t> StageLoop::indicesAt(int64_t stage, int64_t tick) const {
  if (over == Over::Ticks)
    return {0, extent()};
  std::optional<PipelineSchedule::Task> task = pipeline.taskAt(stage, tick, isBackward);
  if (!task)
    return {};
  if (int64_t first = task->round * pipeline.chunkSize(); over == Over::Layers)
    return {first, first + pipeline.layersOf(stage, task->round)};
  if ((over == Over::Entering || over == Over::Leaving) &&
      task->round * pipeline.stages + stage !=
          (isAtFirstChunk(*this) ? 0 : pipeline.rounds * pipeline.stages - 1))
    return {};
  return {task->microBatch % extent(), task->microBatch % extent() + 1};
}

double StageLoop::meanRuns(int64_t stage) const {
  auto ticks = static_cast<double>(pipeline.ticks()), rounds = static_cast<double>(pipeline.rounds);
  double onceForEach = static_cast<double>(pipeline.microBatches) / ticks;
  switch (over) {
  case Over::Ticks:
    return ticks;
  case Over::MicroBatch:
    return onceForEach * rounds;
  case Over::Slot:
    return 1;
  case Over::Layers:
    return static_cast<double>(pipeline.layersOf(stage)) / rounds;
  default:
    return stage == (isAtFirstChunk(*this) ? 0 : pipeline.stages - 1) ? onceForEach : 0;
  }
}

std::string_view toString(StageLoop::Over over) {
  constexpr std::string_view kNames[] = {"ticks",   "entering", "micro-batch",
                                         "leaving", "slot",     "layers"};
  return kNames[static_cast<size_t>(over)];
}

} // namespace mw
