// Opens the files that a program's arguments come from.
#pragma once

#include "runtime/tensors/Arguments.h"

namespace mw {

/// Where a program's arguments come from.
struct ArgumentOptions {
  std::optional<std::filesystem::path> inputs, weights;
  uint64_t seed = 0;
  bool randomWeights = false;
};

/// Finds and validates every argument. `weights` may also be an ONNX file. Throws an InputError.
Arguments bindArguments(const std::vector<TensorSpec> &specs, const ArgumentOptions &options,
                        const TensorFile *inputs, const std::vector<std::string> &absorbedInputs);

} // namespace mw
