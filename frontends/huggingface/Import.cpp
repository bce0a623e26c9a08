// Reconciles the config, the weights, the inputs and the options, and builds the module.
#include "frontends/huggingface/Import.h"

#include "frontends/families/Families.h"
#include "frontends/huggingface/Departures.h"
#include "frontends/huggingface/Shrink.h"
#include "frontends/huggingface/StoredWeights.h"
#include "frontends/nn/KeyValueCache.h"
#include "frontends/nn/Loss.h"
#include "frontends/nn/Router.h"
#include "ir/Program.h"
#include "runtime/tensors/AdapterFiles.h"
#include "support/Error.h"
#include "support/Paths.h"

#include "llvm/Support/FormatVariadic.h"

namespace fs = std::filesystem;

namespace mw {

static Shape shapeOfInputs(const TensorFile &inputs, const HuggingFaceOptions &options) {
  const Shape &shape = inputs.at("input_ids").shape;
  std::string subject = inputs.path().string() + ": 'input_ids' has shape " + formatShape(shape);
  if (shape.size() != 2 || elementCount(shape) == 0)
    throw InputError(subject + ", but must be [batch, length] and not empty");
  auto checkAgrees = [&](const char *flag, std::optional<int64_t> asked, int64_t given) {
    if (asked && asked != given)
      throw InputError(llvm::formatv("{0}, which disagrees with {1} {2}; drop the option", subject,
                                     flag, *asked));
  };
  checkAgrees("--length", options.length, shape[1]);
  if (options.training)
    return {options.batch.value_or(1), shape[1]};
  checkAgrees("--batch", options.batch, shape[0]);
  return shape;
}

/// [batch, length].
static Shape chooseShape(const LanguageModel &model, const HuggingFaceOptions &options) {
  if (options.inputs)
    return shapeOfInputs(*options.inputs, options);
  Shape shape{options.batch.value_or(1),
              options.length.value_or(std::min<int64_t>(1024, model.sizes.maxLength))};
  if (shape[0] < 1 || shape[1] < 1)
    throw InputError("--batch and --length must be at least 1");
  return shape;
}

static void checkLength(const fs::path &folder, const LanguageModel &model, int64_t length) {
  if (length <= model.positionLimit.value_or(length))
    return;
  throw InputError(llvm::formatv(
      "{0}: the length is {1}, but the model has {2} positions{3}; use shorter inputs",
      folder.string(), length, model.sizes.maxLength,
      model.embedding.positions.empty() ? ", beyond which rope of type 'dynamic' is not supported"
                                        : ""));
}

/// Keeps the size in bytes of every tensor well within 64 bits.
static void checkCountable(const fs::path &folder, const LanguageModel &model, const Shape &shape) {
  auto product = [](int64_t one, int64_t other) {
    return static_cast<double>(one) * static_cast<double>(other);
  };
  const ModelSizes &sizes = model.sizes;
  double rows =
      std::max({product(shape[0], shape[1]), product(std::ssize(model.layers.order), sizes.width),
                product(model.embedding.positions.empty() ? 0 : sizes.maxLength, 1)});
  int64_t columns = std::max(
      {sizes.vocabulary, 2 * sizes.mlpWidth, sizes.width, 3 * sizes.heads * sizes.headSize});
  if (rows * std::max(product(columns, 1), 2 * product(sizes.experts, sizes.expertWidth)) > 0x1p56)
    throw InputError(llvm::formatv("{0}: with inputs of shape {1}, tensors would have over 2^56 "
                                   "elements; check the sizes",
                                   folder.string(), formatShape(shape)));
}

/// The tensor of that name, if there are inputs and it is among them.
static const StoredTensor *findInput(const HuggingFaceOptions &options, std::string_view name) {
  return options.inputs ? options.inputs->find(name) : nullptr;
}

static Value addTokenInput(ModelBuilder &builder, const TensorSpec &spec) {
  return builder.addInput(spec, {"batch", "length"});
}

static Value addTokenIds(ModelBuilder &builder, const Shape &shape) {
  return addTokenInput(builder,
                       {"input_ids", DType::I64, shape, {}, {{0, builder.sizes.vocabulary}}});
}

static Value addPositions(ModelBuilder &builder, const LanguageModel &model, const Shape &shape,
                          const HuggingFaceOptions &options) {
  TensorSpec spec{"position_ids", DType::I64, shape};
  spec.range = {0, model.positionLimit.value_or(int64_t{1} << 31)};
  if (shape[0] == 1 || options.training ||
      findInput(options, spec.name)->shape != Shape{1, shape[1]})
    return addTokenInput(builder, spec);
  // One row serves the whole batch.
  spec.shape.front() = 1;
  return builder.reshape(builder.addInput(spec, {"", "length"}), {shape[1]});
}

/// Where the inputs have no positions, they count from `firstPosition`.
static Tokens addTokens(ModelBuilder &builder, const LanguageModel &model, const Shape &shape,
                        int64_t firstPosition, const HuggingFaceOptions &options) {
  Tokens tokens{addTokenIds(builder, shape)};
  if (findInput(options, "attention_mask"))
    tokens.mask = addTokenInput(builder, {"attention_mask", DType::Bool, shape});
  if (findInput(options, "position_ids")) {
    tokens.positions = addPositions(builder, model, shape, options);
    findDocuments(builder, tokens);
    return tokens;
  }
  tokens.positions = builder.iota({shape[1]}, 0);
  if (firstPosition > 0)
    tokens.positions = builder.add(tokens.positions, static_cast<double>(firstPosition));
  tokens.textLength = firstPosition + shape[1];
  return tokens;
}

/// Refuses a misspelt optional input, which would otherwise be reported among too few names.
static void checkInputNames(const TensorFile &inputs) {
  const std::vector<std::string> known{"input_ids", "attention_mask", "position_ids", "labels"};
  for (const std::string &name : inputs.names())
    if (!llvm::is_contained(known, name))
      throw InputError(inputs.path().string() + ": '" + name +
                       "' is not an input of a language model" + suggestion(name, known));
}

static void addLoss(ModelBuilder &b, const LanguageModel &model, Value logits, Value labels,
                    bool forTraining) {
  Value loads = expertLoads(b);
  Value balance =
      loads && model.routerLoss > 0 ? b.mul(balancingLoss(b), model.routerLoss) : Value();
  if (!forTraining) {
    Value loss = buildLoss(b, logits, labels);
    return b.addResult(balance ? b.add(loss, balance) : loss, "loss", {});
  }
  auto [total, count] = sumLosses(b, logits, labels);
  count = b.convert(count, b.getF64Type());
  if (balance) {
    // The step divides by its targets.
    Value divisor = b.convert(batchTotal(b, count), elementOf(balance));
    total = b.add(total, b.mul(balance, b.max(divisor, b.constantLike(divisor, 1))));
  }
  b.addResult(total, "loss_sum", {});
  b.addResult(count, "targets", {});
  if (loads)
    b.addResult(loads, "expert_loads", {});
}

static void buildMain(ModelBuilder &builder, const LanguageModel &model, const Shape &shape,
                      int64_t firstPosition, const HuggingFaceOptions &options) {
  const Tokens &tokens = builder.tokens = addTokens(builder, model, shape, firstPosition, options);
  Value labels;
  if (findInput(options, "labels"))
    labels = addTokenInput(
        builder, {"labels", DType::I64, shape, {}, {{0, model.sizes.vocabulary, kIgnoredLabel}}});
  if (options.training && options.training->dropout > 0)
    builder.dropout = {builder.addInput({kDropoutKeys.str(), DType::I64, {shape[0]}}, {"batch"}),
                       options.training->dropout};

  bool byToken = options.training && options.training->byToken;
  builder.recordsRouting =
      options.training || (model.routerLoss > 0 && (labels || options.lossOnly));
  Value logits = model(builder);
  builder.locate("loss");
  if (options.merges)
    return builder.addMerged();
  if (!options.lossOnly)
    builder.addResult(logits, "logits", {"batch", "length", "vocab"});
  else if (!labels)
    labels = tokens.mask ? builder.select(tokens.mask, tokens.ids, kIgnoredLabel) : tokens.ids;
  if (byToken) {
    auto [losses, isTarget] = tokenLosses(builder, logits, labels);
    builder.addResult(losses, "token_losses", {});
    builder.addResult(isTarget, "is_target", {});
  } else if (labels) {
    addLoss(builder, model, logits, labels, options.training.has_value());
  }
}

static void buildServing(ModelBuilder &builder, const LanguageModel &model, Shape shape,
                         const Serving &serving) {
  int64_t length = shape[1];
  shape[1] = std::min(serving.chunk > 0 ? serving.chunk : length, length);
  KeyValueCache cache(length, std::max(shape[1], serving.longestChunk), serving.slotMultiple);
  builder.tokens = {
      .ids = addTokenIds(builder, shape),
      .positions = addTokenInput(builder, {"position_ids", DType::I64, shape, {}, {{-1, length}}}),
      .textLength = length,
      .cache = &cache};
  Value positions = builder.tokens.positions;
  builder.tokens.mask = builder.less(builder.constantLike(positions, -1), positions);
  builder.tokens.starts = builder.equal(positions, 0);
  builder.addResult(model(builder), "logits", {"batch", "vocab"});
  builder.addUpdates();
}

static std::unique_ptr<Adapter> findAdapter(const HuggingFaceOptions &options) {
  const LoraOptions &lora = options.lora;
  if (!lora.rank && (lora.alpha || !lora.targets.empty()))
    throw InputError(
        "--lora-alpha and --lora-targets are for a new adapter, which --lora-rank asks for");
  if (lora.rank && options.adapter)
    throw InputError(
        "--lora-rank asks for a new adapter, but --adapter names one that has its own rank");
  return options.adapter ? readAdapter(*options.adapter) : lora.rank ? newAdapter(lora) : nullptr;
}

OwningOpRef<ModuleOp> importHuggingFace(MLIRContext &context, const fs::path &folder,
                                        const HuggingFaceOptions &options) {
  std::optional<Config> found = Config::ofModel(folder);
  if (!found)
    throw InputError(
        folder.string() + ": has no config.json, so it is not a Hugging Face model" +
        (isPresent(folder / peft::kConfigFile)
             ? "; it is an adapter, so name its base model, and give this folder with --adapter"
             : ""));
  const Config &config = *found;
  LanguageModel model = readLanguageModel(config);
  if (options.routerLoss > 0 && model.sizes.experts == 0)
    throw InputError("--router-loss: " + folder.string() + " has no experts");
  model.routerLoss = options.routerLoss.value_or(model.routerLoss);
  std::unique_ptr<Checkpoint> checkpoint;
  if (Checkpoint::existsIn(folder)) {
    checkpoint = std::make_unique<Checkpoint>(folder);
    resolveTiedEmbeddings(model, *checkpoint);
  }
  DType dtype = options.dtype ? *options.dtype : findStoredType(config, model, checkpoint.get());
  if (!isFloat(dtype))
    throw InputError("--dtype must be f64, f32, bf16 or f16");

  if (options.inputs)
    checkInputNames(*options.inputs);
  Shape shape = chooseShape(model, options);
  // Given positions have a range of their own, and packed documents may make a row longer.
  if (!findInput(options, "position_ids"))
    checkLength(folder, model, shape[1]);
  checkCountable(folder, model, shape);
  int64_t firstPosition = options.shrinking ? shrink(model, shape, *options.shrinking) : 0;
  if (!options.lossOnly && !findInput(options, "labels"))
    model.embedding.paddingToken.reset(); // Without a loss there is no gradient to stop.

  OwningOpRef<ModuleOp> module =
      ModuleOp::create(NameLoc::get(StringAttr::get(&context, folder.string())));
  ModelBuilder builder(*module, model.sizes, dtype);
  std::unique_ptr<Adapter> adapter = findAdapter(options);
  builder.checkpoint = checkpoint.get();
  builder.narrowing = readNarrowing(config);
  builder.narrowing.asked = options.quantize;
  builder.adapter = adapter.get();
  builder.merges = options.merges;
  builder.locate(StringRef(model.layers.name).split('.').first);
  if (options.serving) {
    buildServing(builder, model, shape, *options.serving);
    setRules(*module, servingRules());
  } else {
    buildMain(builder, model, shape, firstPosition, options);
  }
  if (adapter)
    adapter->requireAllUsed();
  if (builder.entry().getNumResults() == 0)
    throw InputError(folder.string() +
                     " has no narrow weights, so there is nothing to merge without --adapter");
  if (checkpoint)
    adoptStoredNames(builder.entry(), *checkpoint);
  noteDepartures(module->getLoc(), config, options);
  return module;
}

} // namespace mw
