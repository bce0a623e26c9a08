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
  std::optional<std::filesystem::path> adapter;
  /// Whether the program has an adapter that no file holds yet.
  bool startsAdapter = false;

  void declare(auto option) {
    option(inputs,
           Flag{"inputs", "FILE",
                "Inputs, as safetensors or .npz. Without it they are drawn from --seed"},
           &Setting::text);
    option(weights,
           Flag{"weights", "FOLDER", "The checkpoint, or tensor file, of a model that is a file"},
           &Setting::text);
    option(adapter, Flag{"adapter", "FOLDER", "A LoRA adapter to apply, as train or PEFT saved it"},
           &Setting::text);
    option(randomWeights, Flag{"random-weights", nullptr, "Draw the weights from --seed too"},
           &Setting::isOn);
    option(seed, Flag{"seed", "N", "The seed of what is drawn (default 0)"}, &Setting::wholeNumber);
  }
};

/// Opens a folder, a tensor file, or the initializers of an ONNX file. Throws an InputError.
Checkpoint openCheckpoint(const std::filesystem::path &path);

/// Where there is no checkpoint, the weights that `inputs` holds are inputs like any other.
std::vector<TensorSpec> withWeightsAsInputs(std::vector<TensorSpec> specs,
                                            const ArgumentOptions &options,
                                            const TensorFile *inputs);

/// Finds and validates every argument. Throws an InputError.
Arguments bindArguments(const std::vector<TensorSpec> &specs, const ArgumentOptions &options,
                        const TensorFile *inputs, const std::vector<std::string> &absorbedInputs);

} // namespace mw
