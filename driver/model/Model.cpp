#include "driver/model/Model.h"

#include "driver/Diagnostics.h"
#include "driver/model/ComputeType.h"
#include "driver/model/GradientProgram.h"
#include "frontends/huggingface/Import.h"
#include "frontends/stablehlo/Import.h"
#include "frontends/text/Read.h"
#include "ir/Admission.h"
#include "ir/Program.h"
#include "support/Error.h"

#include "mlir/IR/Verifier.h"

namespace mw {

Model::Model(ModelOptions given) : options(std::move(given)), context(createContext()) {
  if (options.inputs)
    inputs.emplace(*options.inputs);

  std::error_code ignored;
  if (std::optional<std::filesystem::path> folder = findModelFolder(options.model))
    importFolder(*folder);
  else if (std::filesystem::exists(options.model, ignored))
    readText();
  else
    throw InputError("'" + options.model +
                     "' is not a file, a folder, or a model in the Hugging Face cache; to fetch a "
                     "model, run: hf download NAME");
  if (options.gradients)
    addGradients(*program);
}

void Model::importFolder(const std::filesystem::path &folder) {
  if (options.weights)
    throw InputError("--weights is for text IR; " + folder.string() + " brings its own");
  program = importHuggingFace(*context, folder,
                              {.dtype = options.dtype,
                               .batch = options.batch,
                               .length = options.length,
                               .inputs = inputs ? &*inputs : nullptr,
                               .lossOnly = options.lossOnly,
                               .shrinking = options.shrinking});
  options.weights = folder;
  Diagnostics diagnostics(context.get());
  diagnostics.check(verify(*program));
}

/// Text IR has its shapes written in, so a flag can only agree with them.
static void requireSize(func::FuncOp entry, StringRef axis, std::optional<int64_t> asked) {
  if (!asked)
    return;
  for (auto [index, spec] : llvm::enumerate(getArgumentSpecs(entry)))
    if (auto axes = entry.getArgAttrOfType<AxesAttr>(index, kAxesAttr))
      for (auto [name, size] : llvm::zip(axes.strings(), spec.shape))
        if (name == axis && size == *asked)
          return;
  throw InputError(
      llvm::formatv("--{0} {1}: text IR fixes its shapes, and no argument of @{2} has a "
                    "{0} of that size",
                    axis, *asked, entry.getName()));
}

void Model::readText() {
  Diagnostics diagnostics(context.get());
  loadStablehloSyntax(*context);
  program = readTextIR(*context, options.model);
  if (program && isStablehlo(*program)) {
    program = importStablehlo(*program, options.model);
    diagnostics.check(verify(*program));
  }
  diagnostics.check(program ? admit(*program) : failure());
  requireSize(getEntry(*program), "batch", options.batch);
  requireSize(getEntry(*program), "length", options.length);
  if (options.dtype)
    widenComputeType(*program, *options.dtype);
}

Arguments Model::bindArguments() const {
  std::vector<TensorSpec> specs = getArgumentSpecs(getEntry(*program));
  bool hasWeights = llvm::any_of(specs, [](const TensorSpec &spec) { return spec.isWeight(); });
  if (options.weights && !hasWeights)
    throw InputError("--weights: no argument of " + options.model + " is marked mw.weight");
  std::optional<Checkpoint> checkpoint;
  if (options.weights && !options.randomWeights)
    checkpoint.emplace(*options.weights);
  return {specs,
          {inputs ? &*inputs : nullptr, checkpoint ? &*checkpoint : nullptr, options.seed,
           options.randomWeights}};
}

std::string Model::print() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module().print(stream, OpPrintingFlags().printLargeElementsAttrWithHex(-1));
  return text + (text.ends_with('\n') ? "" : "\n");
}

} // namespace mw
