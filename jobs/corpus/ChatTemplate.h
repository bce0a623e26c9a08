// Turns a conversation into tokens, under the model's own template.
#pragma once

#include "jobs/corpus/TextWorker.h"
#include "jobs/tokenizer/Tokenizer.h"

#include <ctime>

namespace mw::text {

struct Example {
  std::vector<Token> tokens;
  /// For each token, whether the loss predicts it.
  std::vector<bool> targets;
};

/// The tokens of `text`, of which those in the `answers`, which are ranges of bytes, are targets.
Example markAnswers(const Tokenizer &tokenizer, Tokenizer::WordCache &cache, std::string_view text,
                    const std::vector<std::pair<size_t, size_t>> &answers);

/// For one thread at a time.
class ChatTemplate {
public:
  static bool existsIn(const std::filesystem::path &folder);

  /// The tokenizer must outlive it. Throws an InputError.
  ChatTemplate(const std::filesystem::path &folder, const Tokenizer &tokenizer);

  /// The tokens after which the assistant answers. `now` is the date, for templates that give it.
  std::vector<Token> ask(const nlohmann::json &messages, std::time_t now);
  /// Its targets are the assistant's turns from message `first` on, each with its end token.
  Example teach(const nlohmann::json &messages, size_t first, const nlohmann::json &tools,
                std::time_t now);

private:
  const Tokenizer &tokenizer;
  Tokenizer::WordCache cache;
  std::unique_ptr<PythonProcess> worker;
};

inline nlohmann::json message(const char *role, const std::string &content) {
  return {{"role", role}, {"content", content}};
}

} // namespace mw::text
