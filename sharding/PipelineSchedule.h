// What each stage of a pipeline does at each tick. Stored executables hold only the sizes, so these
// functions are part of the executable format.
#pragma once

#include "sharding/Sharding.h"

#include <array>

namespace mw {

/// The mesh axis along which a stack of layers is divided into stages.
constexpr const char *kStageAxis = "pp";

/// The layers are cut into `stages * rounds` chunks, which are dealt to the stages in turn. In one
/// tick, a stage takes one micro-batch forward through one chunk, and then takes another backward
/// (1F1B). What it passes on is used in the next tick, so each transfer overlaps the other pass.
///
/// Micro-batches enter in groups of `stages`, and a group makes all its rounds before the next.
struct PipelineSchedule {
  int64_t stages = 1, layers = 1, rounds = 1, microBatches = 1;
  bool hasForward = true, hasBackward = false;

  struct Task {
    int64_t microBatch, round;
  };

  bool isSound() const;
  int64_t ticks() const;
  /// Nothing while the stage idles.
  std::optional<Task> taskAt(int64_t stage, int64_t tick, bool isBackward) const;

  /// The last chunks may have fewer layers, or none.
  int64_t chunkSize() const { return ceilDiv(layers, stages * rounds); }
  int64_t layersOf(int64_t stage, int64_t round) const;
  int64_t layersOf(int64_t stage) const;
  /// The most micro-batches whose activations a layer keeps for the backward pass at once.
  int64_t slots() const;
  /// The fraction of its time that a stage would idle if all chunks took equally long.
  double bubble() const;
};

/// A loop of which each stage runs, in each tick, only the indices that the schedule gives it.
struct StageLoop {
  /// The loop over ticks is outermost. Each of the next three is directly within it, and runs for
  /// one micro-batch or for none.
  enum class Over : uint8_t {
    Ticks,
    Entering,   ///< The micro-batch that begins the pass here.
    MicroBatch, ///< The one that the stage works on.
    Leaving,    ///< The one that has ended the pass here.
    Slot,       ///< The slot that keeps the activations of the stage's micro-batch.
    Layers,     ///< The layers of the stage's chunk, among all that it holds.
  };

  PipelineSchedule pipeline;
  Over over;
  bool isBackward;

  /// All indices are below this.
  int64_t extent() const;
  /// The first index, and the one after the last. A backward loop takes them in reverse.
  std::pair<int64_t, int64_t> indicesAt(int64_t stage, int64_t tick) const;
  /// The mean number of iterations each time the loop is reached.
  double meanRuns(int64_t stage) const;
};

std::string_view toString(StageLoop::Over over);

/// No stage has more layers than the first, and only these two run what comes before and after the
/// layers. So one of them is the busiest, by any measure.
enum class PipelineEnd : uint8_t { First, Last };
constexpr std::array kPipelineEnds{PipelineEnd::First, PipelineEnd::Last};

inline int64_t stageAt(PipelineEnd end, int64_t stages) {
  return end == PipelineEnd::First ? 0 : stages - 1;
}

} // namespace mw
