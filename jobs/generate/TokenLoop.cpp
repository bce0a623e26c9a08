#include "jobs/generate/TokenLoop.h"

#include "support/Error.h"
#include "support/SplitMix.h"
#include "support/Stopwatch.h"

namespace mw {

LengthLimit LengthLimit::of(const TextLimits &text, std::optional<int64_t> cache) {
  LengthLimit limit;
  limit.tighten(text.positions, Generation::Stop::PositionLimit, "the model's positions end at");
  limit.tighten(cache, Generation::Stop::CacheFull, "--length gives the cache only");
  return limit;
}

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

void TokenLoop::extend(size_t index, std::span<float> logits, TokenSequence &sequence,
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

void TokenLoop::run(InferenceEngine &engine, std::span<TokenSequence> sequences, int64_t longest,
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

} // namespace mw
