// A program's tensors as a checkpoint holds them: a layer at a time, and in their stored shapes.
#pragma once

#include "runtime/tensors/Safetensors.h"

namespace mw {

/// Consecutive elements of a program's tensor that a file holds under one name.
struct StoredPart {
  /// With the layer in place of the braces, and the stored shape.
  TensorSpec spec;
  /// The place of its first element in the whole.
  int64_t first = 0;
};

/// One for each layer of a stacked tensor, and otherwise one.
std::vector<StoredPart> storedParts(const TensorSpec &spec);

/// Writes the parts of `tensors` as safetensors, and commits. `source` reads the whole tensors.
void writeAsStored(AtomicFile &file, std::span<const TensorSpec> tensors,
                   const ElementSource &source);

} // namespace mw
