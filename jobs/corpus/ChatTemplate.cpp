#include "jobs/corpus/ChatTemplate.h"

#include "runtime/tensors/Json.h"
#include "support/Error.h"
#include "support/Paths.h"
#include "support/Spelling.h"
#include "support/text/Unicode.h"

namespace mw::text {

/// By their names. There are none, or one is "default".
static std::map<std::string, std::string> readTemplates(const std::filesystem::path &folder) {
  if (isPresent(folder / "chat_template.jinja")) {
    MappedFile file(folder / "chat_template.jinja");
    requireUtf8(file.contents(), file.path());
    return {{"default", replaceAll(withoutByteOrderMark(file.contents()), "\r\n", "\n")}};
  }
  for (const char *name : {"tokenizer_config.json", "chat_template.json"}) {
    if (!isPresent(folder / name))
      continue;
    MappedFile file(folder / name);
    nlohmann::json given =
        parseJsonObject(file, file.contents()).value("chat_template", nlohmann::json());
    if (given.is_string())
      return {{"default", given}};
    std::map<std::string, std::string> named;
    for (nlohmann::json &each : given)
      if (each.is_object() && each["name"].is_string() && each["template"].is_string())
        named[each["name"]] = each["template"];
    if (named.contains("default"))
      return named;
  }
  return {};
}

bool ChatTemplate::existsIn(const std::filesystem::path &folder) {
  return !readTemplates(folder).empty();
}

ChatTemplate::ChatTemplate(const std::filesystem::path &folder, const Tokenizer &tokenizer)
    : tokenizer(tokenizer) {
  std::map<std::string, std::string> templates = readTemplates(folder);
  if (templates.empty())
    throw InputError(
        folder.string() +
        " has no chat template, so it is not a chat model; put one in its chat_template.jinja");
  worker = startTextWorker("jinja2", "chat templates are rendered");
  worker->ask({{"folder", folder},
               {"templates", templates},
               {"special_tokens", tokenizer.specialTokens()}});
}

std::vector<Token> ChatTemplate::ask(const nlohmann::json &messages, std::time_t now) {
  return tokenizer.encodeUnframed(
      worker->ask({{"messages", messages}, {"now", now}}).at("text").get<std::string>(), cache);
}

Example ChatTemplate::teach(const nlohmann::json &messages, size_t first,
                            const nlohmann::json &tools, std::time_t now) {
  nlohmann::json rendered =
      worker->ask({{"messages", messages}, {"first", first}, {"tools", tools}, {"now", now}});
  return markAnswers(tokenizer, cache, rendered.at("text").get<std::string>(),
                     rendered.at("answers"));
}

/// A token that straddles the start of an answer belongs to the answer.
Example markAnswers(const Tokenizer &tokenizer, Tokenizer::WordCache &cache, std::string_view text,
                    const std::vector<std::pair<size_t, size_t>> &answers) {
  Example example{tokenizer.encodeUnframed(text, cache)};
  example.targets.resize(example.tokens.size());
  auto tokensBefore = [&](size_t byte) {
    std::vector<Token> before = tokenizer.encodeUnframed(text.substr(0, byte), cache);
    return std::ranges::mismatch(example.tokens, before).in1 - example.tokens.begin();
  };
  for (auto [start, end] : answers)
    for (auto token = tokensBefore(start), last = tokensBefore(end); token < last; ++token)
      example.targets[token] = true;
  return example;
}

} // namespace mw::text
