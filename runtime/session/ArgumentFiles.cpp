#include "runtime/session/ArgumentFiles.h"

#include "runtime/onnx/Graph.h"
#include "runtime/tensors/AdapterFiles.h"
#include "support/Error.h"

#include <algorithm>

namespace mw {

Checkpoint openCheckpoint(const std::filesystem::path &path) {
  return path.extension() == ".onnx"
             ? Checkpoint(path, onnx::readModelFile(path).graph.initializers)
             : Checkpoint(path);
}

std::vector<TensorSpec> withWeightsAsInputs(std::vector<TensorSpec> specs,
                                            const ArgumentOptions &options,
                                            const TensorFile *inputs) {
  for (TensorSpec &spec : specs)
    if (inputs && !options.weights && !options.randomWeights && inputs->find(spec.name))
      spec.storedShape.reset();
  return specs;
}

Arguments bindArguments(const std::vector<TensorSpec> &specs, const ArgumentOptions &options,
                        const TensorFile *inputs, const std::vector<std::string> &absorbedInputs) {
  std::optional<Checkpoint> checkpoint;
  if (const auto &path = options.weights) {
    if (std::ranges::none_of(specs, &TensorSpec::isWeight))
      throw InputError("--weights: no argument of the program is marked mw.weight");
    if (!options.randomWeights)
      checkpoint = openCheckpoint(*path);
  }
  if (options.adapter && std::ranges::none_of(specs, [](const TensorSpec &spec) {
        return spec.name.find(peft::kInputFactor) != std::string::npos;
      }))
    throw InputError(
        "--adapter: the program has no place for one; compile a Hugging Face model with it");
  if (options.adapter && checkpoint)
    checkpoint->addAdapter(*options.adapter);
  return {withWeightsAsInputs(specs, options, inputs),
          {inputs, checkpoint ? &*checkpoint : nullptr, options.seed, options.randomWeights,
           absorbedInputs, options.startsAdapter}};
}

} // namespace mw
