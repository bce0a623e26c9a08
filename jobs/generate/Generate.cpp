#include "jobs/generate/Generate.h"

#include "jobs/generate/TokenLoop.h"
#include "jobs/model/ModelFiles.h"
#include "sharding/Parse.h"
#include "support/Error.h"

namespace mw {

std::vector<int64_t> GenerateOptions::readTokens(const Setting &setting) {
  std::vector<int64_t> tokens;
  for (const Setting::Value &value : setting.values)
    tokens.push_back(Setting{setting.flag, {value}}.countFromZero());
  return tokens;
}

Prompts readPrompts(const TensorFile &inputs) {
  const Shape &shape = inputs.at("input_ids").shape;
  if (shape.size() != 2)
    throw InputError(inputs.path().string() + ": 'input_ids' has shape " + formatShape(shape) +
                     ", but must be [batch, length]");
  std::vector<TensorSpec> specs{{"input_ids", DType::I64, shape}};
  if (inputs.find("attention_mask"))
    specs.push_back({"attention_mask", DType::Bool, shape});
  Arguments checked(specs, {.inputs = &inputs});
  std::vector<double> ids = checked.whole(0).toDoubles();
  std::vector<double> mask =
      specs.size() > 1 ? checked.whole(1).toDoubles() : std::vector(ids.size(), 1.0);

  Prompts prompts(shape[0]);
  for (auto [place, id, isReal] : llvm::enumerate(ids, mask))
    if (isReal != 0)
      prompts[place / shape[1]].push_back(static_cast<int64_t>(std::min(id, 0x1p62)));
  return prompts;
}

namespace {

/// The tokens for each device along sp. A matmul of more rows is no faster.
constexpr int64_t kDefaultPrefillChunk = 2048;

/// Sets the sizes of a model that can be built for any, and returns the size of a prefill chunk.
int64_t fitToPrompts(ModelOptions &model, std::span<const TokenSequence> prompts, int64_t limit,
                     const PlacementOptions &placement, const GenerateOptions &options) {
  int64_t longest = longestOf(prompts);
  Mesh mesh = placement.mesh ? parseMesh(*placement.mesh, placement.devices) : Mesh();
  int64_t most = options.prefill.chunk.value_or(kDefaultPrefillChunk * mesh.sizeOf("sp"));
  int64_t chunk = ceilDiv(longest, ceilDiv(longest, most));

  model.batch = prompts.size();
  // The last new token is never fed back.
  model.length =
      std::min(limit, model.length.value_or(longest + std::min(options.maxNewTokens, limit) - 1));
  model.serving = {.chunk = 1, .longestChunk = chunk, .slotMultiple = mesh.deviceCount()};
  return chunk;
}

} // namespace

Generation generate(const ModelOptions &asked, const Prompts &prompts,
                    const CompileOptions &compileOptions, const GenerateOptions &options,
                    function_ref<void(size_t, int64_t)> observer) {
  using enum Generation::Stop;
  if (prompts.empty())
    throw InputError("there is no prompt");
  if (asked.batch && asked.batch != std::ssize(prompts))
    throw InputError(
        llvm::formatv("--batch is {0}, but there are {1} prompts", *asked.batch, prompts.size()));
  text::GenerationConfig config = configure(asked, options);
  TextLimits text = readTextLimits(asked);
  LengthLimit limit = LengthLimit::of(text, asked.length);
  if (!asked.isResizable() &&
      (options.prefill.chunk || options.prefill.rules || options.prefill.attention))
    throw InputError("the options for prefill alone cannot change " + asked.model +
                     ", whose one step takes the prompts too");

  Generation done{.padding = config.paddingToken()};
  std::vector<TokenSequence> sequences;
  for (const std::vector<int64_t> &prompt : prompts) {
    done.rows.push_back({std::ssize(prompt)});
    sequences.push_back({prompt});
  }

  // Builds the model for texts of up to `longest` tokens, and runs it from an empty state.
  auto runUpTo = [&](int64_t longest) {
    ModelOptions model = asked;
    model.inputs.reset();
    model.serving.emplace();
    std::optional<int64_t> chunk;
    if (model.isResizable())
      chunk = fitToPrompts(model, sequences, longest, compileOptions.placement, options);
    DecodeStep decode(model);
    std::optional<DecodeStep> prefill;
    if (!chunk)
      limit.tighten(decode.capacity, CacheFull, "the program's positions end at");
    checkPrompts(prompts, decode, limit);
    if (chunk) {
      model.serving->chunk = *chunk;
      prefill.emplace(model);
    }

    InferenceEngine engine(decode, prefill ? &*prefill : nullptr, compileOptions, options.prefill);
    TokenLoop{options, config, limit, model.seed, observer}.run(engine, sequences, longest, done);
    done.prefill = engine.prefillReport();
    done.decode = engine.decodeReport();
    if (decode.positions && !decode.capacity && !asked.length)
      done.decode.notes.emplace_back(
          "the program does not say how many positions its state holds, so "
          "no row stops for a full cache; give that number with --length");
  };

  // The cached keys of a short text do not serve a long one, which is therefore prefilled again.
  if (text.ropeSwitch && longestOf(sequences) <= *text.ropeSwitch)
    runUpTo(std::min(*text.ropeSwitch, limit.tokens));
  for (auto [sequence, row] : llvm::zip(sequences, done.rows))
    sequence.fed = row.stop ? sequence.fed : 0;
  if (!llvm::all_of(done.rows, [](const Generation::Row &row) { return row.stop.has_value(); }))
    runUpTo(limit.tokens);
  llvm::append_range(done.decode.notes, config.notesUnder(options.sampling));
  return done;
}

} // namespace mw
