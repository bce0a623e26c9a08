#include "jobs/model/Model.h"

#include "compiler/ComputeType.h"
#include "compiler/Diagnostics.h"
#include "compiler/GradientProgram.h"
#include "frontends/huggingface/Import.h"
#include "frontends/onnx/Import.h"
#include "frontends/stablehlo/Import.h"
#include "frontends/text/Read.h"
#include "ir/Admission.h"
#include "ir/Program.h"
#include "ir/Types.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include "compiler/Compile.h"
#include "compiler/Notes.h"
#include "mlir/IR/Verifier.h"

namespace mw {

DType ModelOptions::readComputeType(const Setting &setting) {
  std::optional<DType> dtype = parseDType(setting.text());
  if (!dtype || !isFloat(*dtype))
    throw InputError("--dtype cannot be '" + setting.text() +
                     "'; expected one of f64, f32, bf16, f16");
  return *dtype;
}

std::map<std::string, int64_t> ModelOptions::readDims(const Setting &setting) {
  std::map<std::string, int64_t> dims;
  for (const auto &[name, size] : setting.assignments())
    dims[name] = Setting{"--dim " + name, {size}}.countFromZero();
  return dims;
}

std::map<std::string, std::vector<std::string>> ModelOptions::readAxes(const Setting &setting) {
  std::map<std::string, std::vector<std::string>> axes;
  for (const auto &[argument, names] : setting.assignments())
    for (StringRef name : llvm::split(names, ','))
      axes[argument].push_back(name.trim() == "_" ? "" : name.trim().lower());
  return axes;
}

std::filesystem::path requireModelFolder(const ModelOptions &model, const std::string &job) {
  std::optional<std::filesystem::path> folder = findModelFolder(model.model);
  if (!folder)
    throw InputError(
        "'" + model.model +
        "' is not a Hugging Face folder or a model in the Hugging Face cache, which is what " +
        job + " takes; to fetch a model, run: hf download NAME");
  if (model.weights)
    throw InputError("--weights is for text IR; " + folder->string() + " brings its own");
  return *folder;
}

Model::Model(ModelOptions given) : options(std::move(given)), context(createContext()) {
  inputs = options.openInputs();

  if (!options.dims.empty() && !isOnnxFile(options.model))
    throw InputError("--dim is for the sizes that an ONNX file leaves open");

  std::error_code ignored;
  if (options.serving)
    importFolder(requireModelFolder(options, "a program with a cache"));
  else if (std::optional<std::filesystem::path> folder = findModelFolder(options.model))
    importFolder(*folder);
  else if (!std::filesystem::exists(options.model, ignored))
    throw InputError("'" + options.model +
                     "' is not a file, a folder, or a model in the Hugging Face cache; to fetch a "
                     "model, run: hf download NAME");
  else if (isOnnxFile(options.model))
    importOnnxFile();
  else
    readText();
  nameAxes();
  if (options.gradients)
    addGradients(*program);
}

void Model::importFolder(const std::filesystem::path &folder) {
  if (options.weights)
    throw InputError("--weights is for text IR; " + folder.string() + " brings its own");
  Diagnostics diagnostics(context.get());
  program = importHuggingFace(*context, folder,
                              {.dtype = options.dtype,
                               .batch = options.batch,
                               .length = options.length,
                               .inputs = inputs ? &*inputs : nullptr,
                               .lossOnly = options.lossOnly,
                               .shrinking = options.shrinking,
                               .serving = options.serving});
  options.weights = folder;
  diagnostics.check(verify(*program));
  addNotes(*program, diagnostics.notes());
}

/// A framework exports only the forward arithmetic, without its rules for differentiating it.
static std::string noteOnExportedGradient(StringRef format) {
  return llvm::formatv(
      "--grad differentiates this {0} as it was exported, so it cannot see stop_gradient, "
      "custom_vjp or detach, and it breaks ties unlike jax.nn.relu: max(x, 0) has the gradient 0.5 "
      "at 0. For the framework's own gradients, export the gradient program, such as jax.grad(f), "
      "and run that without --grad",
      format);
}

void Model::importOnnxFile() {
  if (options.weights)
    throw InputError("--weights is for text IR; " + options.model + " brings its own");
  Diagnostics diagnostics(context.get());
  OnnxProgram imported =
      importOnnx(*context, options.model,
                 {inputs ? &*inputs : nullptr, options.dims, options.batch, options.length});
  program = std::move(imported.module);
  absorbedInputs = std::move(imported.absorbedInputs);
  empties = std::move(imported.emptyOutputs);
  if (llvm::any_of(getArgumentSpecs(getEntry(*program)), std::mem_fn(&TensorSpec::isWeight)))
    options.weights = options.model;
  diagnostics.check(verify(*program));
  addNotes(*program, diagnostics.notes());
  if (options.lossOnly)
    addNotes(*program, noteOnExportedGradient("ONNX"));
  if (options.dtype)
    widenComputeType(*program, *options.dtype);
}

/// Text IR has its shapes written in, so `--batch` and `--length` can only agree with them: with an
/// argument's dimension that has the flag's name, or with that dimension of an attention under any
/// name.
static void requireSize(ModuleOp program, StringRef flag, ScoreDim dim,
                        std::optional<int64_t> asked) {
  if (!asked)
    return;
  func::FuncOp entry = getEntry(program);
  for (auto [index, spec] : llvm::enumerate(getArgumentSpecs(entry)))
    if (auto axes = entry.getArgAttrOfType<AxesAttr>(index, kAxesAttr))
      for (auto [name, size] : llvm::zip(axes.strings(), spec.shape))
        if (name == flag && size == *asked)
          return;
  bool agrees = false;
  flatten(program)->walk([&](AttentionOp op) { agrees |= op.getSize(dim) == *asked; });
  if (!agrees)
    throw InputError(llvm::formatv(
        "--{0} {1}: text IR fixes its shapes, and no argument of @{2} has a {0} of that size", flag,
        *asked, entry.getName()));
}

void Model::readText() {
  Diagnostics diagnostics(context.get());
  loadStablehloSyntax(*context);
  program = readTextIR(*context, options.model);
  if (program && isStablehlo(*program)) {
    program = importStablehlo(*program, options.model);
    diagnostics.check(verify(*program));
    if (options.lossOnly)
      addNotes(*program, noteOnExportedGradient("StableHLO"));
  }
  diagnostics.check(program ? admit(*program) : failure());
  addNotes(*program, diagnostics.notes());
  requireSize(*program, "batch", ScoreDim::Batch, options.batch);
  requireSize(*program, "length", ScoreDim::Query, options.length);
  if (options.dtype)
    widenComputeType(*program, *options.dtype);
}

static bool isAnnotated(ModuleOp module) {
  bool found = false;
  module.walk([&](Operation *op) {
    op->getAttrDictionary().walk([&](AxesAttr) { found = true; },
                                 [&](ShardingAttr) { found = true; });
  });
  return found;
}

void Model::nameAxes() {
  func::FuncOp entry = getEntry(*program);
  if (!options.axes.empty() && !isAnnotated(*program))
    entry->setAttr(kInferAxesAttr, UnitAttr::get(context.get()));
  std::vector<std::string> known;
  for (const TensorSpec &spec : getArgumentSpecs(entry))
    known.push_back(spec.name);
  for (const auto &[name, axes] : options.axes) {
    size_t index = llvm::find(known, name) - known.begin();
    if (index == known.size())
      throw InputError("--axes: '" + name + "' is not an argument" + suggestion(name, known));
    if (ArrayRef<int64_t> shape = shapeOf(entry.getArgument(index)); shape.size() != axes.size())
      throw InputError(llvm::formatv("--axes: '{0}' has shape {1}, and so needs {2} names; write _ "
                                     "for a dimension that has none",
                                     name, formatShape(shape), shape.size()));
    entry.setArgAttr(index, kAxesAttr, AxesAttr::get(context.get(), ArrayRef(axes)));
    entry.removeArgAttr(index, kShardingAttr);
  }
}

Arguments Model::bindArguments() const {
  return mw::bindArguments(getArgumentSpecs(getEntry(*program)), argumentOptions(),
                           inputs ? &*inputs : nullptr, absorbedInputs);
}

Compilation Model::completed(Compilation compiled) const {
  compiled.executable.absorbedInputs = absorbedInputs;
  compiled.executable.emptyOutputs = empties;
  return compiled;
}

std::string Model::print() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  OwningOpRef<ModuleOp> copy = module().clone();
  removeNotes(*copy);
  copy->print(stream, OpPrintingFlags().printLargeElementsAttrWithHex(-1));
  return text + (text.ends_with('\n') ? "" : "\n");
}

} // namespace mw
