// Picks token after token, until each row stops.
#pragma once

#include "jobs/generate/Generate.h"
#include "jobs/model/ModelFiles.h"

namespace mw {

/// The most tokens that a row can hold, and the stop reason on reaching it.
struct LengthLimit {
  int64_t tokens = INT32_MAX - 1;
  Generation::Stop stop = Generation::Stop::PositionLimit;
  const char *cause = "positions end at";

  /// `cache` is what `--length` says.
  static LengthLimit of(const TextLimits &text, std::optional<int64_t> cache);

  void tighten(std::optional<int64_t> most, Generation::Stop newStop, const char *newCause) {
    if (most && *most < tokens)
      *this = {*most, newStop, newCause};
  }
};

/// Throws an InputError unless the step can take all of them.
void checkPrompts(const Prompts &prompts, const DecodeStep &step, const LengthLimit &limit);
int64_t longestOf(std::span<const TokenSequence> sequences);

/// The model's own settings, under the user's.
text::GenerationConfig configure(const ModelOptions &model, const GenerateOptions &options);

struct TokenLoop {
  const GenerateOptions &options;
  const text::GenerationConfig &config;
  const LengthLimit &limit;
  uint64_t seed;
  function_ref<void(size_t, int64_t)> observer;

  /// Goes on until every row has stopped, or one is longer than `longest`.
  void run(InferenceEngine &engine, std::span<TokenSequence> sequences, int64_t longest,
           Generation &done) const;

  /// Picks the row's next token. Unless that stops the row, it is pending afterwards.
  void extend(size_t index, std::span<float> logits, TokenSequence &sequence,
              Generation::Row &row) const;
};

} // namespace mw
