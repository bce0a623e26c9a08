#include "jobs/corpus/RecordEncoder.h"

#include "support/Error.h"
#include "support/JsonDepth.h"
#include "support/text/Unicode.h"

namespace mw::text {

Example RecordEncoder::encodeDocument(std::string_view text, bool opens, bool closes) {
  if (text.empty())
    return {};
  const Tokenizer &tokenizer = model.tokenizer;
  std::vector<Token> tokens = tokenizer.encodeUnframed(text, cache);
  if (opens)
    tokenizer.frameStart(tokens);
  else
    tokens.erase(
        tokens.begin(),
        tokens.begin() +
            std::min(tokens.size(), tokenizer.encodeUnframed(text.substr(0, 1), cache).size()));
  if (closes)
    tokenizer.frameEnd(tokens);
  if (closes && model.documentEnd && !tokens.empty() && tokens.back() != model.documentEnd)
    tokens.push_back(*model.documentEnd);
  return {tokens};
}

/// For a model without a template, the completion simply follows.
Example RecordEncoder::encodeCompletion(const std::string &prompt, const std::string &completion) {
  Example plain = markAnswers(model.tokenizer, cache, prompt + completion,
                              {{prompt.size(), prompt.size() + completion.size()}});
  size_t unframed = plain.tokens.size();
  model.tokenizer.frameStart(plain.tokens);
  plain.targets.insert(plain.targets.begin(), plain.tokens.size() - unframed, false);
  plain.tokens = encodeDocument(prompt + completion, /*opens=*/true, /*closes=*/true).tokens;
  plain.targets.resize(plain.tokens.size(), true);
  return plain;
}

Example RecordEncoder::encodeConversation(nlohmann::json &fields, const std::string &place,
                                          std::time_t date) {
  nlohmann::json messages = fields["messages"];
  size_t first = 0;
  if (messages.is_null()) {
    const nlohmann::json &prompt = fields["prompt"], &completion = fields["completion"];
    if (!hasTemplate)
      hasTemplate = ChatTemplate::existsIn(model.folder);
    if (prompt.is_string() && completion.is_string() && !*hasTemplate)
      return encodeCompletion(prompt, completion);
    for (auto [part, role] : {std::pair(&prompt, "user"), {&completion, "assistant"}}) {
      if (!part->is_string() && !part->is_array())
        throw InputError(
            place + R"( needs a "prompt" and a "completion", each a string or a list of messages)");
      first = messages.size();
      for (const nlohmann::json &each : *part)
        messages.push_back(part->is_string() ? message(role, each) : each);
    }
  }
  if (!chat)
    chat.emplace(model.folder, model.tokenizer);
  try {
    return chat->teach(messages, first, fields["tools"], date);
  } catch (const InputError &error) {
    throw InputError(place + ": " + error.what());
  }
}

Example RecordEncoder::encode(const Record &record, const std::string &place, std::time_t date) {
  requireUtf8(record.contents, place);
  if (!record.isJson)
    return encodeDocument(replaceAll(record.contents, "\r\n", "\n"), record.opens, record.closes);
  limitJsonDepth(record.contents, place);
  nlohmann::json fields =
      nlohmann::json::parse(record.contents, nullptr, /*allow_exceptions=*/false);
  if (fields.is_discarded())
    throw InputError(place + " is not JSON");
  auto has = [&](const char *key) { return fields.is_object() && !fields[key].is_null(); };
  if (!has("text") && (has("messages") || has("completion")))
    return encodeConversation(fields, place, date);
  const nlohmann::json &text =
      fields.is_object() ? fields[has("text") ? "text" : "prompt"] : fields;
  if (!text.is_string())
    throw InputError(
        place +
        R"( is neither a string nor an object with one under "text", with "messages", or with a "prompt" and its "completion")");
  return encodeDocument(text.get_ref<const std::string &>(), /*opens=*/true, /*closes=*/true);
}

} // namespace mw::text
