// A conversation with a chat model, which keeps its cache from one turn to the next.
#pragma once

#include "jobs/corpus/ChatTemplate.h"
#include "jobs/generate/TokenLoop.h"

namespace mw {

struct ChatOptions {
  bool isChat = false;
  std::optional<std::string> system;

  void declare(auto option) {
    option(isChat,
           Flag{"chat", nullptr,
                "Take each prompt as a user's turn. Without one, hold a conversation"},
           &Setting::isOn);
    option(system, Flag{"system", "TEXT", "The system message of a chat"}, &Setting::text);
  }
};

/// The tokens of each text: as it is, or in a chat as a user's first turn. Throws an InputError.
Prompts encodePrompts(const ModelOptions &model, const text::Tokenizer &tokenizer,
                      ArrayRef<std::string> texts, const ChatOptions &chat);

/// For plain prompts to a model that has a chat template, unless they hold its tokens.
std::vector<std::string> notesOnPlainPrompts(const ModelOptions &model,
                                             const text::Tokenizer &tokenizer,
                                             ArrayRef<std::string> texts);

class Conversation {
public:
  /// Compiles and loads the model. The tokenizer and the options must outlive the conversation.
  Conversation(const ModelOptions &model, const text::Tokenizer &tokenizer, const ChatOptions &chat,
               const CompileOptions &compileOptions, const GenerateOptions &options);

  /// `observer` gets the answer's text as it comes. The row's prompt counts only the tokens that
  /// were not in the cache. Throws an InputError, which leaves the conversation as it was, if the
  /// turn does not fit.
  Generation answer(const std::string &turn, function_ref<void(const std::string &)> observer);

  std::vector<std::string> notes() const;

private:
  const text::Tokenizer &tokenizer;
  const GenerateOptions &options;
  text::ChatTemplate chatTemplate;
  text::GenerationConfig config;
  LengthLimit limit;
  uint64_t seed;
  std::time_t start = std::time(nullptr);

  DecodeStep decode, prefill;
  InferenceEngine engine;
  nlohmann::json messages;
  TokenSequence sequence;
};

} // namespace mw
