// Moves the weights and the optimizer's state between files and the devices, a tensor at a time.
#pragma once

#include "jobs/train/CheckpointFolder.h"
#include "jobs/train/TrainingStep.h"
#include "runtime/Instance.h"

namespace mw {

/// Each weight is written in the type in which it was read. If that rounds any, the optimizer's
/// file also holds the master weights. Frozen weights, and tensors that the model does not use, are
/// copied from the file that they were read from, unless the checkpoint is an adapter's.
class StoredState {
public:
  /// Finds every tensor: in `folder` if that has a checkpoint, and otherwise where the model's
  /// options say. Throws an InputError.
  StoredState(const TrainingStep &step, const CheckpointFolder &folder);

  /// Loads all of them into a new instance of the step, once.
  void load(Instance &instance);
  /// Loads the frozen weights alone, any number of times.
  void loadFrozen(Instance &instance) const;

  /// Makes the checkpoint of step `number`.
  void save(const Instance &instance, CheckpointFolder &folder, int64_t number,
            std::string_view record) const;

private:
  /// A tensor of a file, and where its elements are among the step's arguments.
  struct Part {
    TensorSpec spec;
    size_t number;
    /// The type of that argument.
    DType held;
    int64_t first;
    /// Its index in the stack, if it is a layer's.
    std::optional<int64_t> layer;
  };
  /// Parts, each with its tensor in a file.
  struct Bound {
    std::vector<Part> parts;
    Arguments tensors;

    Bound(std::vector<Part> parts, const ArgumentSources &sources);
    void load(Instance &instance) const;
  };

  /// A tensor that is written as it was read.
  struct Copy {
    TensorSpec spec;
    StoredTensor tensor;
  };

  static std::vector<Part> partsOf(const TensorSpec &whole, size_t number, DType held);
  std::vector<Part> partsOf(TrainingStep::State state, const std::string &prefix) const;
  std::vector<Part> optimizerParts(bool withMasters) const;
  void bindWeights(const ArgumentSources &sources, bool resumes);
  void write(const Instance &instance, ArrayRef<Part> parts, ArrayRef<Copy> copies,
             AtomicFile &file, const Metadata &metadata) const;

  const TrainingStep &step;
  /// What changes of the model: the trained weights, in the types in which they were read, and the
  /// buffers.
  std::vector<Part> changing;
  /// What the checkpoint holds beside those.
  std::vector<Copy> unchanged;
  std::optional<Bound> frozen;
  /// What is still to be loaded, in order.
  std::vector<Bound> pending;
};

} // namespace mw
