// A program's tensors as a checkpoint holds them: a layer at a time, and in their stored shapes.
#pragma once

#include "runtime/tensors/Safetensors.h"

namespace mw {

/// Consecutive elements of a program's tensor that are consecutive in one tensor of a file.
struct StoredPart {
  /// With the layer in place of the braces, and the shape that the elements have in the file.
  TensorSpec spec;
  /// The place of its first element in the program's tensor.
  int64_t first = 0;
  /// The name of the file's tensor, and the place of the first element there.
  std::string tensor;
  int64_t offset = 0;
};

/// One for each layer of a stacked weight, and otherwise one. Throws an InputError if a weight's
/// name does not fit its shapes.
std::vector<StoredPart> storedParts(const TensorSpec &spec);

/// Writes the parts of `tensors` as safetensors, and commits. `source` reads the whole tensors.
/// Ranges of rows that make up a stored tensor are joined; others keep their own names.
void writeAsStored(AtomicFile &file, std::span<const TensorSpec> tensors,
                   const ElementSource &source, const Metadata &metadata = {});

} // namespace mw
