// Gives the codes and the scales of a checkpoint's matrices, as `mw.dequantize` takes them.
#pragma once

#include "runtime/tensors/Checkpoint.h"
#include "runtime/tensors/NarrowName.h"
#include "runtime/tensors/TensorSpec.h"

namespace mw {

class NarrowWeights {
public:
  /// Finds a matrix of floats that has this name and shape.
  using FindWide = std::function<StoredTensor(const TensorSpec &)>;

  /// Without a checkpoint, what would be stored narrow is drawn from `seed`.
  NarrowWeights(const Checkpoint *checkpoint, uint64_t seed, FindWide findWide)
      : checkpoint(checkpoint), seed(seed), findWide(std::move(findWide)) {}

  /// `spec` is of one tensor. Throws an InputError.
  StoredTensor bind(const NarrowName &name, const TensorSpec &spec);

private:
  StoredTensor quantized(const NarrowName &name, const TensorSpec &spec, const Shape &wide);
  StoredTensor fromFp8(const NarrowName &name, const TensorSpec &spec, const Shape &wide) const;
  StoredTensor fromMxfp4(const NarrowName &name, const TensorSpec &spec, const Shape &wide) const;
  StoredTensor source(const std::string &name, const Shape &shape, const char *kind,
                      bool (*isOfKind)(const StoredTensor &)) const;

  const Checkpoint *checkpoint;
  uint64_t seed;
  FindWide findWide;
  /// By the matrix. Its codes and its scales are read at different times, and both need these.
  std::map<std::string, std::shared_ptr<std::optional<HostTensor>>> chosenScales;
};

} // namespace mw
