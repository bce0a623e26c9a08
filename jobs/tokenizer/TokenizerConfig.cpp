// transformers picks a class for the tokenizer. Its generic class runs tokenizer.json as it is.
// The others take the added tokens, and whether a text gains a space, from the config.

#include "jobs/tokenizer/TokenizerConfig.h"

#include "jobs/tokenizer/Bpe.h"
#include "runtime/tensors/Json.h"
#include "support/Error.h"
#include "support/JsonDepth.h"

#include <nlohmann/json.hpp>

#include <map>
#include <set>

namespace mw::text {

using nlohmann::json;

namespace {

enum class TokenizerClass : uint8_t { Generic, Llama, Gemma, ByteLevel };

/// A null counts as absent.
template <typename T>
T valueOr(const json &object, const char *key, T fallback) {
  auto found = object.find(key);
  return found == object.end() || found->is_null() ? fallback : found->get<T>();
}

/// The step of this type, alone or within a `Sequence`. Null if there is none.
json *findPreTokenizer(json &step, std::string_view type) {
  if (!step.is_object())
    return nullptr;
  if (step["type"] == type)
    return &step;
  if (step["type"] == "Sequence")
    for (json &inner : step["pretokenizers"])
      if (json *found = findPreTokenizer(inner, type))
        return found;
  return nullptr;
}

TokenizerClass chooseClass(const json &config, const json &model, json &tokenizer) {
  using enum TokenizerClass;
  // By the name of a class, or where none is named by the type of the model.
  static const std::map<std::string, TokenizerClass> kByName{{"LlamaTokenizer", Llama},
                                                             {"GemmaTokenizer", Gemma},
                                                             {"GPT2Tokenizer", ByteLevel},
                                                             {"GPTNeoXTokenizer", ByteLevel},
                                                             {"Qwen2Tokenizer", ByteLevel},
                                                             {"gemma2", Gemma},
                                                             {"gemma3", Gemma},
                                                             {"gemma3_text", Gemma},
                                                             {"gpt2", ByteLevel},
                                                             {"gpt_neox", ByteLevel},
                                                             {"qwen2", ByteLevel},
                                                             {"qwen3", ByteLevel}};
  // The published folders of these name a class that does not fit, which transformers ignores.
  static const std::set<std::string> kAlwaysGeneric{"granitemoe", "mistral", "mixtral", "olmo2",
                                                    "phi3"};
  auto type = valueOr<std::string>(model, "model_type", "");
  std::string name = valueOr(config, "tokenizer_class", valueOr(model, "tokenizer_class", type));
  if (name.ends_with("Fast"))
    name.resize(name.size() - 4);
  auto found = kByName.find(name);
  if (found == kByName.end() || kAlwaysGeneric.contains(type))
    return Generic;
  bool isByteLevel = findPreTokenizer(tokenizer["pre_tokenizer"], "ByteLevel") != nullptr;
  return isByteLevel == (found->second == ByteLevel) ? found->second : Generic;
}

void applyPrefixSpace(TokenizerClass kind, const json &config, json &tokenizer) {
  if (kind == TokenizerClass::ByteLevel)
    (*findPreTokenizer(tokenizer["pre_tokenizer"], "ByteLevel"))["add_prefix_space"] =
        valueOr(config, "add_prefix_space", false);
  if (kind != TokenizerClass::Llama)
    return;
  const char *scheme = valueOr(config, "legacy", false) ? "always" : "first";
  tokenizer["normalizer"] = nullptr;
  tokenizer["pre_tokenizer"] = {
      {"type", "Metaspace"},
      {"replacement", "\u2581"},
      {"prepend_scheme", valueOr(config, "add_prefix_space", true) ? scheme : "never"},
      {"split", false}};
}

/// Edits the `added_tokens` of a tokenizer.json.
class AddedTokenList {
public:
  explicit AddedTokenList(json &tokenizer)
      : vocabulary(tokenizer.at("model").at("vocab")), list(tokenizer["added_tokens"]),
        nextId(std::ssize(vocabulary)) {
    for (size_t index = 0; index < list.size(); ++index)
      record(index);
  }

  /// As in `tokenizers`, a token keeps the id that it has, and a new one gets the next.
  void add(json token) {
    std::string content = token.at("content");
    token.emplace("normalized", !token.value("special", false));
    if (auto place = places.find(content); place != places.end()) {
      token["id"] = list[place->second].at("id");
      list[place->second] = token;
      return;
    }
    token["id"] =
        vocabulary.contains(content) ? vocabulary.at(content) : json(static_cast<uint64_t>(nextId));
    list.push_back(token);
    record(list.size() - 1);
  }

  /// `token` is a string or an object.
  void makeSpecial(json token) {
    if (token.is_string())
      token = {{"content", token}};
    token["special"] = true;
    if (auto place = places.find(token.at("content")); place != places.end())
      list[place->second]["special"] = true;
    else
      add(token);
  }

private:
  void record(size_t index) {
    places[list[index].at("content")] = index;
    nextId = std::max(nextId, readToken(list[index].at("id")) + 1);
  }

  const json &vocabulary;
  json &list;
  std::map<std::string, size_t> places;
  int64_t nextId;
};

void applyAddedTokens(TokenizerClass kind, const json &config, json &tokenizer) {
  json decoder = valueOr(config, "added_tokens_decoder", json());
  if (kind != TokenizerClass::Generic && !decoder.is_null())
    tokenizer["added_tokens"] = json::array();
  AddedTokenList added(tokenizer);

  std::map<Token, json> byId;
  for (const auto &[id, token] : decoder.items()) {
    limitJsonDepth(id, "added_tokens_decoder");
    byId[readToken(json::parse(id))] = token;
  }
  for (const auto &[id, token] : byId)
    added.add(token);

  // The order decides the ids of those that are new.
  for (const char *key :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"})
    if (json token = valueOr(config, key, json()); !token.is_null())
      added.makeSpecial(token);
  for (const char *key : {"additional_special_tokens", "extra_special_tokens"})
    for (const json &token : valueOr(config, key, json::array()))
      added.makeSpecial(token);

  tokenizer["split_special_tokens"] = valueOr(config, "split_special_tokens", false);
}

} // namespace

void applyTokenizerConfig(const std::filesystem::path &folder, json &tokenizer) {
  std::filesystem::path path = folder / "tokenizer_config.json";
  std::optional<json> config = readJsonObjectIfThere(path);
  if (!config)
    return;
  if (!config->contains("added_tokens_decoder"))
    config->update(
        readJsonObjectIfThere(folder / "special_tokens_map.json").value_or(json::object()));
  json model = readJsonObjectIfThere(folder / "config.json").value_or(json::object());
  try {
    TokenizerClass kind = chooseClass(*config, model, tokenizer);
    applyPrefixSpace(kind, *config, tokenizer);
    applyAddedTokens(kind, *config, tokenizer);
  } catch (const json::exception &error) {
    throw InputError(path.string() + ": cannot be applied to tokenizer.json: " + error.what());
  }
}

} // namespace mw::text
