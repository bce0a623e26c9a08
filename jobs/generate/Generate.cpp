#include "jobs/generate/Generate.h"

#include "frontends/huggingface/TokenFacts.h"
#include "support/Error.h"
#include "support/SplitMix.h"
#include "support/Stopwatch.h"

namespace mw {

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

/// The most tokens that a row can hold, and the stop reason on reaching it.
struct LengthLimit {
  int64_t tokens = INT32_MAX - 1;
  Generation::Stop stop = Generation::Stop::PositionLimit;
};

LengthLimit findLengthLimit(const TokenFacts &facts, std::optional<int64_t> cacheLength) {
  LengthLimit limit;
  limit.tokens = std::min(limit.tokens, facts.positionLimit.value_or(limit.tokens));
  return cacheLength && *cacheLength < limit.tokens
             ? LengthLimit{*cacheLength, Generation::Stop::CacheFull}
             : limit;
}

/// Returns the length of the longest prompt.
int64_t checkPrompts(const Prompts &prompts, const TokenFacts &facts, const LengthLimit &limit) {
  if (prompts.empty())
    throw InputError("there is no prompt");
  int64_t longest = 0;
  for (auto [row, prompt] : llvm::enumerate(prompts)) {
    std::string subject = prompts.size() == 1 ? "the prompt" : "prompt " + std::to_string(row + 1);
    if (prompt.empty())
      throw InputError(subject + " is empty");
    if (std::ssize(prompt) > limit.tokens)
      throw InputError(llvm::formatv(
          "{0} has {1} tokens, but {2} {3}; it is not truncated", subject, prompt.size(),
          limit.stop == Generation::Stop::CacheFull ? "--length gives the cache only"
                                                    : "the model's positions end at",
          limit.tokens));
    for (int64_t token : prompt)
      if (token < 0 || token >= facts.vocabulary)
        throw InputError(llvm::formatv("{0} holds the token {1}, but the model's are from 0 to {2}",
                                       subject, token, facts.vocabulary - 1));
    longest = std::max(longest, std::ssize(prompt));
  }
  return longest;
}

} // namespace

Generation generate(ModelOptions model, const Prompts &prompts,
                    const CompileOptions &compileOptions, const GenerateOptions &options,
                    function_ref<void(size_t, int64_t)> observer) {
  using enum Generation::Stop;
  TokenFacts facts = readTokenFacts(requireModelFolder(model, "generation"));
  LengthLimit limit = findLengthLimit(facts, model.length);
  int64_t longest = checkPrompts(prompts, facts, limit);
  if (model.batch && model.batch != std::ssize(prompts))
    throw InputError(
        llvm::formatv("--batch is {0}, but there are {1} prompts", *model.batch, prompts.size()));

  model.inputs.reset();
  model.batch = prompts.size();
  // The last new token is never fed back.
  model.length =
      std::min(limit.tokens,
               model.length.value_or(longest + std::min(options.maxNewTokens, limit.tokens) - 1));
  InferenceEngine engine(model, longest, compileOptions, options.prefill);

  Generation done{.padding = facts.padding};
  for (const std::vector<int64_t> &prompt : prompts)
    done.rows.push_back({std::ssize(prompt)});
  Stopwatch watch;
  HostTensor logits = engine.prefill(prompts);
  for (int64_t step = 0;; ++step) {
    std::vector<RowTokens> next(prompts.size());
    for (auto [index, row] : llvm::enumerate(done.rows)) {
      if (row.stop)
        continue;
      std::span own(reinterpret_cast<const float *>(logits.data.get()) + index * facts.vocabulary,
                    facts.vocabulary);
      if (!text::Sampling::canPick(own))
        throw RunError(llvm::formatv(
            "the logits for new token {0} of prompt {1} are not finite; try a wider --dtype, or "
            "find the op with check",
            step + 1, index + 1));
      int64_t token = options.sampling.pick(own, splitMix(splitMix(model.seed, index), step));
      row.tokens.push_back(token);
      observer(index, token);
      if (!options.ignoreEndTokens && llvm::is_contained(facts.endTokens, token))
        row.stop = EndToken;
      else if (step + 1 == options.maxNewTokens)
        row.stop = MaxNewTokens;
      else if (row.promptTokens + step == limit.tokens)
        row.stop = limit.stop;
      else
        next[index] = {std::span(row.tokens).last(1), row.promptTokens + step};
    }
    (step == 0 ? done.secondsToFirstToken : done.secondsAfter) += watch.lap();
    if (llvm::all_of(done.rows, [](const Generation::Row &row) { return row.stop.has_value(); }))
      break;
    logits = engine.decode(next);
  }
  done.prefill = engine.prefillReport();
  done.decode = engine.decodeReport();
  return done;
}

} // namespace mw
