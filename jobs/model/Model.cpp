#include "jobs/model/Model.h"

#include "compiler/Compile.h"
#include "compiler/ComputeType.h"
#include "compiler/Diagnostics.h"
#include "compiler/GradientProgram.h"
#include "compiler/Notes.h"
#include "frontends/huggingface/Import.h"
#include "frontends/huggingface/KnownModels.h"
#include "frontends/onnx/Import.h"
#include "frontends/stablehlo/Import.h"
#include "frontends/text/Read.h"
#include "ir/Admission.h"
#include "ir/Program.h"
#include "ir/Role.h"
#include "ir/Types.h"
#include "jobs/model/ModelFiles.h"
#include "runtime/onnx/Graph.h"
#include "support/Error.h"
#include "support/Paths.h"
#include "support/Spelling.h"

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

void ModelOptions::requireExists() const {
  if (!isResizable() && !isPresent(model))
    throw InputError(
        "'" + model +
        "' is not a file, a folder, or a model in the Hugging Face cache; to fetch a "
        "model, run: hf download NAME" +
        (model.find('/') == std::string::npos && !model.ends_with(".mlir") && !isOnnxFile(model)
             ? "\nThese can be planned for by name: " + join(knownModelNames(), ", ")
             : ""));
}

Model::Model(ModelOptions given) : options(std::move(given)), context(createContext()) {
  inputs = options.openInputs();

  if (!options.dims.empty() && !isOnnxFile(options.model))
    throw InputError("--dim is for the sizes that an ONNX file leaves open");

  options.requireExists();
  std::vector<std::string> aliases;
  if (std::optional<std::filesystem::path> folder = findModelFolder(options.model))
    importFolder(*folder);
  else if (isOnnxFile(options.model))
    importOnnxFile();
  else
    aliases = readText();
  annotateArguments(std::move(aliases));
  noteLeftOverWeights();
  if (options.serving && !llvm::is_contained(getRoles(getEntry(*program)), Role::State))
    throw InputError(options.model +
                     " declares no state, so it is not a step of generation; say which results "
                     "update which arguments, with mw.updates or with --state ARGS=RESULTS");
  if (options.routerLoss && !options.isResizable())
    throw InputError("--router-loss cannot change a program; write that loss into it");
  if ((options.quantize || options.lora.rank || options.lora.alpha ||
       !options.lora.targets.empty()) &&
      !options.isResizable())
    throw InputError(std::string(options.quantize ? "--quantize" : "LoRA") +
                     " is for Hugging Face models, and cannot change a program");
  if (options.gradients)
    addGradients(*program);
}

void Model::importFolder(const std::filesystem::path &folder) {
  if (options.weights)
    throw InputError("--weights is for a model that is a file; " + folder.string() +
                     " brings its own");
  Diagnostics diagnostics(context.get());
  program = importHuggingFace(*context, folder,
                              {.dtype = options.dtype,
                               .batch = options.batch,
                               .length = options.length,
                               .inputs = givenInputs(),
                               .lossOnly = options.lossOnly,
                               .routerLoss = options.routerLoss,
                               .shrinking = options.shrinking,
                               .training = options.training,
                               .serving = options.serving,
                               .quantize = options.quantize,
                               .adapter = options.adapter,
                               .lora = options.lora,
                               .merges = options.merges});
  options.startsAdapter = options.lora.rank.has_value();
  options.weights = folder;
  diagnostics.check(verify(*program));
  addNotes(*program, diagnostics.notes());
}

static bool hasWeights(ModuleOp program) {
  return llvm::any_of(getArgumentSpecs(getEntry(program)), std::mem_fn(&TensorSpec::isWeight));
}

/// A framework exports only the forward arithmetic, without its rules for differentiating it.
static std::string noteOnExportedGradient(StringRef format, const ModelOptions &options) {
  return llvm::formatv(
      "{0} differentiates this {1} as it was exported, so it cannot see stop_gradient, custom_vjp "
      "or detach, and it breaks ties unlike jax.nn.relu: max(x, 0) has the gradient 0.5 at 0{2}",
      options.training ? "training" : "--grad", format,
      options.training ? ""
                       : ". For the framework's own gradients, export the gradient program, such "
                         "as jax.grad(f), and run that without --grad");
}

/// What fixes the open sizes of an ONNX graph: the inputs that the weights hold, and those in
/// `rows`, of which training takes one micro-batch.
static TensorFile sampleInputs(const TensorFile &rows, const ModelOptions &options) {
  onnx::Graph graph = onnx::readModelFile(options.model).graph;
  StoredTensors sample;
  if (options.weights)
    sample = openCheckpoint(*options.weights).all();
  for (const std::string &name : llvm::make_first_range(graph.initializers))
    sample.erase(name);
  for (const onnx::Input &input : graph.inputs) {
    const StoredTensor *all = rows.find(input.name);
    if (!all)
      continue;
    StoredTensor &batch = sample[input.name] = *all;
    if (!options.training)
      continue;
    const int64_t *fixed = input.shape && !input.shape->empty()
                               ? std::get_if<int64_t>(&input.shape->front())
                               : nullptr;
    if (!batch.shape.empty())
      batch.shape.front() = fixed ? *fixed : options.batch.value_or(1);
    batch.read = [name = input.name]() -> HostTensor {
      throw InputError("the input '" + name + "' decides a shape, so it cannot be training data");
    };
  }
  return {rows.path(), std::move(sample)};
}

void Model::importOnnxFile() {
  OnnxOptions sizes{givenInputs(), options.dims, options.batch, options.length};
  std::optional<TensorFile> sample;
  if (inputs && (options.training || options.weights))
    sizes.inputs = &sample.emplace(sampleInputs(*inputs, options));
  if (inputs && options.training)
    sizes.batch.reset();
  if (options.serving)
    sizes.length.reset();
  Diagnostics diagnostics(context.get());
  OnnxProgram imported = importOnnx(*context, options.model, sizes);
  program = std::move(imported.module);
  absorbedInputs = std::move(imported.absorbedInputs);
  empties = std::move(imported.emptyOutputs);
  if (!options.weights && hasWeights(*program))
    options.weights = options.model;
  diagnostics.check(verify(*program));
  addNotes(*program, diagnostics.notes());
  if (options.lossOnly)
    addNotes(*program, noteOnExportedGradient("ONNX", options));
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

/// With debug information, JAX names each argument's location by its path in the pytree.
static std::vector<std::string> namesInLocations(func::FuncOp function) {
  std::vector<std::string> names;
  for (BlockArgument argument : function.getArguments()) {
    auto named = dyn_cast<NameLoc>(argument.getLoc());
    if (isa<RankedTensorType>(argument.getType()))
      names.push_back(named ? named.getName().str() : "");
  }
  return names;
}

std::vector<std::string> Model::readText() {
  Diagnostics diagnostics(context.get());
  loadStablehloSyntax(*context);
  program = readTextIR(*context, options.model);
  std::vector<std::string> aliases;
  if (program && isStablehlo(*program)) {
    if (func::FuncOp entry = getEntry(*program))
      aliases = namesInLocations(entry);
    program = importStablehlo(*program, options.model);
    diagnostics.check(verify(*program));
    if (options.lossOnly)
      addNotes(*program, noteOnExportedGradient("StableHLO", options));
  }
  diagnostics.check(program ? admit(*program) : failure());
  addNotes(*program, diagnostics.notes());
  // Training and generation give these flags meanings of their own, and check them.
  if (!options.training && !options.serving) {
    requireSize(*program, "batch", ScoreDim::Batch, options.batch);
    requireSize(*program, "length", ScoreDim::Query, options.length);
  }
  if (options.dtype)
    widenComputeType(*program, *options.dtype);
  if (aliases.size() != getEntry(*program).getNumArguments())
    aliases.clear();
  return aliases;
}

void Model::annotateArguments(std::vector<std::string> aliases) {
  // Text that marks any of its weights marks them all.
  std::optional<Checkpoint> checkpoint;
  if (options.weights && options.weights != options.model &&
      (!hasWeights(*program) || isOnnxFile(options.model)))
    checkpoint = openCheckpoint(*options.weights);
  annotate(*program, options.annotations,
           {std::move(aliases), checkpoint ? &*checkpoint : nullptr, options.training.has_value()});
  if (checkpoint && !hasWeights(*program))
    throw InputError("--weights: no argument of the program is marked mw.weight, and " +
                     checkpoint->path().string() + " holds none under its name, such as arg0");
}

void Model::noteLeftOverWeights() {
  if (!options.weights || options.randomWeights || options.shrinking ||
      isOnnxFile(*options.weights) ||
      !(Checkpoint::existsIn(*options.weights) || isRegularFile(*options.weights)))
    return;
  leftOver =
      findLeftOverWeights(Checkpoint(*options.weights), getArgumentSpecs(getEntry(*program)));
  if (leftOver.empty())
    return;
  constexpr size_t kMostListed = 3;
  addNotes(*program, llvm::formatv("the model does not use {0} of the tensors in {1}: {2}{3}",
                                   leftOver.size(), options.weights->string(),
                                   llvm::join(ArrayRef(leftOver).take_front(kMostListed), ", "),
                                   leftOver.size() > kMostListed ? ", ..." : "")
                         .str());
}

Arguments Model::bindArguments() const {
  return mw::bindArguments(getArgumentSpecs(getEntry(*program)), argumentOptions(), givenInputs(),
                           absorbedInputs);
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
