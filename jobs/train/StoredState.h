// Moves the weights and the optimizer's state between files and the devices, a tensor at a time.
#pragma once

#include "jobs/train/CheckpointFolder.h"
#include "jobs/train/TrainingStep.h"
#include "runtime/Instance.h"

namespace mw {

/// Each weight is written in the type in which it was read. If that rounds any, the optimizer's
/// file also holds the master weights.
class StoredState {
public:
  /// Finds every tensor: in `folder` if that has a checkpoint, and otherwise where `model` says.
  /// Throws an InputError.
  StoredState(const TrainingStep &step, const ModelOptions &model, const CheckpointFolder &folder);

  /// Loads the state into a new instance of the step, once. Closes the files.
  void load(Instance &instance);

  /// Makes the checkpoint of step `number`.
  void save(const Instance &instance, CheckpointFolder &folder, int64_t number,
            std::string_view record) const;

private:
  /// A tensor of a file, and where its elements are in the step's state.
  struct Part {
    TensorSpec spec;
    size_t number;
    int64_t first;
    /// Its index in the stack, if it is a layer's.
    std::optional<int64_t> layer;
  };

  std::vector<Part> partsOf(TrainingStep::State state, const std::string &prefix) const;
  void bind(const std::vector<Part> &parts, const ArgumentSources &sources);
  std::vector<Part> optimizerParts(bool withMasters) const;
  void write(const Instance &instance, ArrayRef<Part> parts, AtomicFile &file,
             const Metadata &metadata) const;

  const TrainingStep &step;
  /// In the types in which they were read.
  std::vector<Part> weights;
  /// What is still to be loaded, in order.
  std::vector<std::pair<std::vector<Part>, Arguments>> pending;
};

} // namespace mw
