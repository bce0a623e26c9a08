// Opens the files that a program's arguments come from.
#pragma once

#include "runtime/tensors/Arguments.h"
#include "support/Request.h"

namespace mw {

/// Where a program's arguments come from.
struct ArgumentOptions {
  std::optional<std::filesystem::path> inputs, weights;
  uint64_t seed = 0;
  bool randomWeights = false;

  void declare(auto option) {
    option(inputs,
           Flag{"inputs", "FILE",
                "Inputs, as safetensors or .npz. Without it they are drawn from --seed"},
           &Setting::text);
    option(weights, Flag{"weights", "FOLDER", "The checkpoint of text IR or of an executable"},
           &Setting::text);
    option(randomWeights, Flag{"random-weights", nullptr, "Draw the weights from --seed too"},
           &Setting::isOn);
    option(seed, Flag{"seed", "N", "The seed of what is drawn (default 0)"}, &Setting::wholeNumber);
  }
};

/// Finds and validates every argument. `weights` may also be an ONNX file. Throws an InputError.
Arguments bindArguments(const std::vector<TensorSpec> &specs, const ArgumentOptions &options,
                        const TensorFile *inputs, const std::vector<std::string> &absorbedInputs);

} // namespace mw
