// Binds a program's arguments to the tensors that the user gave.
#pragma once

#include "runtime/tensors/Checkpoint.h"
#include "runtime/tensors/TensorFile.h"
#include "runtime/tensors/TensorSpec.h"

namespace mw {

struct ArgumentSources {
  /// Holds every argument that is not a weight, and nothing else. Without it they are drawn.
  const TensorFile *inputs = nullptr;
  const Checkpoint *checkpoint = nullptr;
  uint64_t seed = 0;
  /// Draws all weights, and ignores the checkpoint.
  bool randomWeights = false;
  /// Further tensors that `inputs` may hold, whose values the program has built in.
  std::vector<std::string> absorbedInputs;
  /// Whether the factors of an adapter start afresh.
  bool startsAdapter = false;
};

/// Tensors are read or drawn anew at each request, so only those in use take memory.
class Arguments {
public:
  /// Throws an InputError for anything that is missing, unexpected, of the wrong shape or kind of
  /// type, or out of range. The sources need not outlive the call.
  Arguments(std::vector<TensorSpec> specs, const ArgumentSources &sources);

  size_t size() const { return specs.size(); }
  const TensorSpec &spec(size_t argument) const { return specs[argument]; }

  /// One for each layer of a stacked weight, and otherwise one.
  int64_t slices(size_t argument) const { return std::ssize(bound[argument]); }
  /// In the type and the shape in which it is stored.
  const StoredTensor &stored(size_t argument, int64_t index) const {
    return bound[argument][index];
  }
  HostTensor slice(size_t argument, int64_t index) const { return stored(argument, index).read(); }
  /// In the type and the shape of the spec.
  HostTensor whole(size_t argument) const;

private:
  std::vector<TensorSpec> specs;
  std::vector<std::vector<StoredTensor>> bound;
};

} // namespace mw
