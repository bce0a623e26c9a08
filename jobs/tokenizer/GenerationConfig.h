// What a folder says of generation: when a text ends, and which tokens are penalised or forbidden.
#pragma once

#include "jobs/tokenizer/Sampling.h"

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

namespace mw::text {

/// The members mean what the settings do in transformers.
struct GenerationConfig {
  std::vector<int64_t> endTokens;
  std::optional<int64_t> padding;
  /// What ends a document in training: the first end token of either file.
  std::optional<int64_t> documentEnd;

  double repetitionPenalty = 1;
  /// No run of so many tokens occurs twice. 0 allows all.
  int64_t noRepeatNgramSize = 0;
  /// No end token is picked before there are so many new tokens, and so many in all.
  int64_t minNewTokens = 0, minLength = 0;
  /// These are never picked, and those not as the first new token.
  std::vector<int64_t> suppressed, suppressedFirst;

  /// Reads generation_config.json, or config.json if there is none. Throws an InputError.
  static GenerationConfig read(const std::filesystem::path &folder);

  /// What follows a row that has ended.
  int64_t paddingToken() const {
    return padding.value_or(endTokens.empty() ? 0 : endTokens.front());
  }

  /// Applies the penalty and the bans to the logits that follow `tokens`, of which the last
  /// `generated` are new. Returns whether it has changed any.
  bool adjust(std::span<float> logits, std::span<const int64_t> tokens, int64_t generated) const;

  /// Names what the file asks for and does not get, when tokens are picked by `sampling`.
  std::vector<std::string> notesUnder(const Sampling &sampling) const;

  /// The name of the file, and its settings that are not followed, with their values as JSON.
  std::string file;
  std::map<std::string, std::string> unfollowed, ofSampling;
  bool asksForSampling = false;
};

} // namespace mw::text
