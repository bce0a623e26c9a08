// Reconciles the config, the weights, the inputs and the options, and builds the module.
#include "frontends/huggingface/Import.h"

#include "frontends/huggingface/Decoder.h"
#include "frontends/huggingface/Loss.h"
#include "frontends/huggingface/Shrink.h"
#include "ir/Program.h"
#include "support/Error.h"

#include "llvm/Support/FormatVariadic.h"

#include <cstring>

namespace fs = std::filesystem;

namespace mw {

static bool haveSameValues(const StoredTensor &first, const StoredTensor &second) {
  if (first.shape != second.shape)
    return false;
  DType common = first.dtype == second.dtype ? first.dtype : DType::F64;
  HostTensor one = first.read().as(common), other = second.read().as(common);
  return std::memcmp(one.data.get(), other.data.get(), one.bytes()) == 0;
}

/// As in transformers, either name serves for a tied weight, and two different ones are not tied.
static void resolveTiedEmbeddings(Architecture &model, const Checkpoint &checkpoint) {
  const StoredTensor *table = checkpoint.find(model.tokenEmbedding.name + ".weight");
  const StoredTensor *head = checkpoint.find(model.head.name + ".weight");
  if (!model.tied || !head)
    return;
  if (table)
    model.tied = haveSameValues(*table, *head);
  else
    model.tokenEmbedding = model.head;
}

/// The embedding's type stands for the checkpoint's: norms and buffers often have other types.
static DType findStoredType(const Config &config, const Architecture &model,
                            const Checkpoint *checkpoint) {
  const StoredTensor *table =
      checkpoint ? checkpoint->find(model.tokenEmbedding.name + ".weight") : nullptr;
  if (table && isFloat(table->dtype))
    return table->dtype;
  const char *key = config.has("dtype") ? "dtype" : "torch_dtype";
  std::string spelling = config.text(key).value_or("auto");
  StringRef name = spelling;
  name.consume_front("torch.");
  std::optional<DType> dtype = name == "auto" ? DType::F32 : parseDType(name);
  if (!dtype || !isFloat(*dtype))
    config.refuse(key, "is '" + spelling + "', which is not a supported float type; pass --dtype");
  return *dtype;
}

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
static Shape chooseShape(const Architecture &model, const HuggingFaceOptions &options) {
  if (options.inputs)
    return shapeOfInputs(*options.inputs, options);
  Shape shape{options.batch.value_or(1),
              options.length.value_or(std::min<int64_t>(1024, model.maxLength))};
  if (shape[0] < 1 || shape[1] < 1)
    throw InputError("--batch and --length must be at least 1");
  return shape;
}

static void checkLength(const fs::path &folder, const Architecture &model, int64_t length) {
  if (length <= model.positionLimit().value_or(length))
    return;
  throw InputError(llvm::formatv(
      "{0}: the length is {1}, but the model has {2} positions{3}; use shorter inputs",
      folder.string(), length, model.maxLength,
      model.rope ? ", beyond which rope of type 'dynamic' is not supported" : ""));
}

/// Keeps the size in bytes of every tensor well within 64 bits.
static void checkCountable(const fs::path &folder, const Architecture &model, const Shape &shape) {
  auto product = [](int64_t one, int64_t other) {
    return static_cast<double>(one) * static_cast<double>(other);
  };
  double rows = std::max({product(shape[0], shape[1]), product(model.layers, model.width),
                          product(model.positionEmbedding ? model.maxLength : 0, 1)});
  int64_t columns =
      std::max({model.vocabulary, model.mlpWidth, model.width, 3 * model.heads * model.headSize});
  if (rows * static_cast<double>(columns) > 0x1p56)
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

static Tokens addTokens(ModelBuilder &builder, const Architecture &model, const Shape &shape,
                        const HuggingFaceOptions &options) {
  Tokens tokens;
  tokens.ids =
      addTokenInput(builder, {"input_ids", DType::I64, shape, {}, {{0, model.vocabulary}}});
  if (findInput(options, "attention_mask"))
    tokens.mask = addTokenInput(builder, {"attention_mask", DType::Bool, shape});
  const StoredTensor *positions = findInput(options, "position_ids");
  if (!positions)
    return tokens;

  TensorSpec spec{"position_ids", DType::I64, shape};
  spec.range = {0, model.positionLimit().value_or(int64_t{1} << 31)};
  if (shape[0] == 1 || options.training || positions->shape != Shape{1, shape[1]}) {
    tokens.positions = addTokenInput(builder, spec);
    return tokens;
  }
  // One row serves the whole batch.
  spec.shape = positions->shape;
  tokens.positions = builder.reshape(builder.addInput(spec, {"", "length"}), {shape[1]});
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

static void buildMain(ModelBuilder &builder, const Architecture &model, DType dtype,
                      const Shape &shape, const HuggingFaceOptions &options) {
  builder.enter(model.body);
  Tokens tokens = addTokens(builder, model, shape, options);
  Value labels;
  if (findInput(options, "labels"))
    labels = addTokenInput(
        builder, {"labels", DType::I64, shape, {}, {{0, model.vocabulary, kIgnoredLabel}}});

  Dropout dropout;
  if (options.training && options.training->dropout > 0)
    dropout = {builder.addInput({kDropoutKeys.str(), DType::I64, {shape[0]}}, {"batch"}),
               options.training->dropout};

  Value logits = buildLogits(builder, model, dtype, tokens, dropout);
  builder.enter("loss");
  if (!options.lossOnly)
    builder.addResult(logits, "logits", {"batch", "length", "vocab"});
  else if (!labels)
    labels = tokens.mask ? builder.select(tokens.mask, tokens.ids, kIgnoredLabel) : tokens.ids;
  if (options.training) {
    auto [total, count] = sumLosses(builder, logits, labels);
    builder.addResult(total, "loss_sum", {});
    builder.addResult(builder.convert(count, builder.getF64Type()), "targets", {});
  } else if (labels) {
    builder.addResult(buildLoss(builder, logits, labels), "loss", {});
  }
}

static void buildServing(ModelBuilder &builder, const Architecture &model, DType dtype, Shape shape,
                         const Serving &serving) {
  int64_t length = shape[1], reach = 0;
  shape[1] = std::min(serving.chunk > 0 ? serving.chunk : length, length);
  for (std::optional<int64_t> window : model.windows)
    reach = std::max(reach, window.value_or(length));
  int64_t slots = std::min(length, reach - 1 + std::max(shape[1], serving.longestChunk));

  builder.enter(model.body);
  Tokens tokens{
      addTokenInput(builder, {"input_ids", DType::I64, shape, {}, {{0, model.vocabulary}}})};
  tokens.positions =
      addTokenInput(builder, {"position_ids", DType::I64, shape, {}, {{-1, length}}});
  Cache cache(builder, model, dtype, tokens.positions, roundUp(slots, serving.slotMultiple));
  tokens.cache = &cache;
  builder.addResult(buildLogits(builder, model, dtype, tokens), "logits", {"batch", "vocab"});
  cache.addResults();
}

OwningOpRef<ModuleOp> importHuggingFace(MLIRContext &context, const fs::path &folder,
                                        const HuggingFaceOptions &options) {
  if (std::error_code error; !fs::exists(folder / "config.json", error))
    throw InputError(folder.string() + ": has no config.json, so it is not a Hugging Face model");
  Config config(folder / "config.json");
  Architecture model = readArchitecture(config);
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
  if (options.shrinking)
    shrink(model, shape, *options.shrinking);
  if (!options.lossOnly && !findInput(options, "labels"))
    model.paddingToken.reset(); // Without a loss there is no gradient to stop.

  OwningOpRef<ModuleOp> module =
      ModuleOp::create(NameLoc::get(StringAttr::get(&context, folder.string())));
  ModelBuilder builder(*module, checkpoint.get());
  if (options.serving) {
    buildServing(builder, model, dtype, shape, *options.serving);
    setRules(*module, servingRules());
  } else {
    buildMain(builder, model, dtype, shape, options);
  }
  return module;
}

} // namespace mw
