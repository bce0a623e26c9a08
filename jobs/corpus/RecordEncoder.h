// Tokenizes one record of a file: a document, a conversation, or a prompt with its completion.
#pragma once

#include "jobs/corpus/ChatTemplate.h"
#include "jobs/corpus/Records.h"

namespace mw::text {

/// What a model does to its text.
struct TextModel {
  std::filesystem::path folder;
  const Tokenizer &tokenizer;
  std::optional<Token> documentEnd;
};

/// For one thread at a time.
class RecordEncoder {
public:
  explicit RecordEncoder(TextModel model) : model(std::move(model)) {}

  /// A document has no `targets`, since all its tokens are. `place` names the record in errors, and
  /// `date` is what a chat template takes for today's. Throws an InputError.
  Example encode(const Record &record, const std::string &place, std::time_t date);

private:
  Example encodeDocument(std::string_view text, bool opens, bool closes);
  Example encodeCompletion(const std::string &prompt, const std::string &completion);
  Example encodeConversation(nlohmann::json &fields, const std::string &place, std::time_t date);

  TextModel model;
  Tokenizer::WordCache cache;
  std::optional<bool> hasTemplate;
  std::optional<ChatTemplate> chat;
};

} // namespace mw::text
