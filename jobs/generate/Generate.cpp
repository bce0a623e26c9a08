#include "jobs/generate/Generate.h"

#include "jobs/model/ModelFiles.h"
#include "sharding/Parse.h"
#include "support/Error.h"
#include "support/SplitMix.h"
#include "support/Stopwatch.h"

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

/// The most tokens that a row can hold, and the stop reason on reaching it.
struct LengthLimit {
  int64_t tokens = INT32_MAX - 1;
  Generation::Stop stop = Generation::Stop::PositionLimit;
  const char *cause = "positions end at";

  void tighten(std::optional<int64_t> most, Generation::Stop newStop, const char *newCause) {
    if (most && *most < tokens)
      *this = {*most, newStop, newCause};
  }
};

void checkPrompts(const Prompts &prompts, const DecodeStep &step, const LengthLimit &limit) {
  if (std::ssize(prompts) > step.batch)
    throw InputError(llvm::formatv("there are {0} prompts, but the program takes {1} rows",
                                   prompts.size(), step.batch));
  for (auto [row, prompt] : llvm::enumerate(prompts)) {
    std::string subject = prompts.size() == 1 ? "the prompt" : "prompt " + std::to_string(row + 1);
    if (prompt.empty())
      throw InputError(subject + " is empty");
    if (std::ssize(prompt) > limit.tokens)
      throw InputError(llvm::formatv("{0} has {1} tokens, but {2} {3}; it is not truncated",
                                     subject, prompt.size(), limit.cause, limit.tokens));
    for (int64_t token : prompt)
      if (token < 0 || token >= step.vocabulary)
        throw InputError(llvm::formatv("{0} holds the token {1}, but the model's are from 0 to {2}",
                                       subject, token, step.vocabulary - 1));
  }
}

int64_t longestOf(std::span<const TokenSequence> sequences) {
  int64_t longest = 1;
  for (const TokenSequence &sequence : sequences)
    longest = std::max(longest, std::ssize(sequence.tokens));
  return longest;
}

/// Sets the sizes of a model that can be built for any, and returns the size of a prefill chunk.
int64_t fitToPrompts(ModelOptions &model, std::span<const TokenSequence> prompts, int64_t limit,
                     const PlacementOptions &placement, const GenerateOptions &options) {
  int64_t longest = longestOf(prompts);
  Mesh mesh = placement.mesh ? parseMesh(*placement.mesh, placement.devices) : Mesh();
  int64_t most =
      options.prefill.chunk.value_or(kDefaultPrefillChunk * mesh.find("sp").value_or(Axis{}).size);
  int64_t chunk = ceilDiv(longest, ceilDiv(longest, most));

  model.batch = prompts.size();
  // The last new token is never fed back.
  model.length =
      std::min(limit, model.length.value_or(longest + std::min(options.maxNewTokens, limit) - 1));
  model.serving = {.chunk = 1, .longestChunk = chunk, .slotMultiple = mesh.deviceCount()};
  return chunk;
}

/// The model's own settings, under the user's.
text::GenerationConfig configure(const ModelOptions &model, const GenerateOptions &options) {
  text::GenerationConfig config = readGenerationConfig(model);
  config.endTokens = options.endTokens.value_or(config.endTokens);
  config.repetitionPenalty = options.repetitionPenalty.value_or(config.repetitionPenalty);
  if (options.minNewTokens) {
    config.minNewTokens = *options.minNewTokens;
    config.minLength = 0;
  }
  return config;
}

/// Picks tokens.
struct TokenLoop {
  const GenerateOptions &options;
  const text::GenerationConfig &config;
  const LengthLimit &limit;
  uint64_t seed;
  function_ref<void(size_t, int64_t)> observer;

  /// Picks the row's next token. Unless that stops the row, it is pending afterwards.
  void extend(size_t index, std::span<float> logits, TokenSequence &sequence,
              Generation::Row &row) const {
    using enum Generation::Stop;
    int64_t step = std::ssize(row.tokens);
    auto fail = [&](const char *reason) {
      throw RunError(llvm::formatv("the logits for new token {0} of prompt {1} {2}", step + 1,
                                   index + 1, reason));
    };
    if (!text::Sampling::canPick(logits))
      fail("are not finite; try a wider --dtype, or find the op with check");
    if (config.adjust(logits, sequence.tokens, step) && !text::Sampling::canPick(logits))
      fail("leave no token that generation_config.json allows");
    int64_t token = options.sampling.pick(logits, splitMix(splitMix(seed, index), step));
    row.tokens.push_back(token);
    observer(index, token);
    if (!options.ignoreEndTokens && llvm::is_contained(config.endTokens, token))
      row.stop = EndToken;
    else if (step + 1 == options.maxNewTokens)
      row.stop = MaxNewTokens;
    else if (sequence.fed == limit.tokens)
      row.stop = limit.stop;
    else
      sequence.tokens.push_back(token);
  }

  /// Goes on until every row has stopped, or one is longer than `longest`.
  void run(InferenceEngine &engine, std::span<TokenSequence> sequences, int64_t longest,
           Generation &done) const {
    auto rows = llvm::seq(sequences.size());
    auto isRunning = [&](size_t row) { return !done.rows[row].stop; };
    auto needsToken = [&](size_t row) { return isRunning(row) && sequences[row].pending() == 0; };

    Stopwatch watch;
    while (llvm::any_of(rows, isRunning) && longestOf(sequences) <= longest) {
      bool isFirst =
          llvm::all_of(done.rows, [](const Generation::Row &row) { return row.tokens.empty(); });
      while (llvm::none_of(rows, needsToken))
        engine.feed(sequences);
      HostTensor logits = engine.logits();
      int64_t width = logits.shape.back();
      for (size_t row : llvm::make_filter_range(rows, needsToken))
        extend(row, {reinterpret_cast<float *>(logits.data.get()) + row * width, size_t(width)},
               sequences[row], done.rows[row]);
      (isFirst ? done.secondsToFirstToken : done.secondsAfter) += watch.lap();
    }
  }
};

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
  LengthLimit limit;
  TextLimits text = readTextLimits(asked);
  limit.tighten(text.positions, PositionLimit, "the model's positions end at");
  limit.tighten(asked.length, CacheFull, "--length gives the cache only");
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
