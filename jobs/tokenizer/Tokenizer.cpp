#include "jobs/tokenizer/Tokenizer.h"

#include "jobs/tokenizer/TokenizerConfig.h"
#include "runtime/tensors/Json.h"
#include "support/Error.h"
#include "support/Paths.h"
#include "support/text/Pattern.h"

#include <nlohmann/json.hpp>

#include <charconv>

namespace mw::text {

using nlohmann::json;

Tokenizer Tokenizer::open(const std::filesystem::path &folder) {
  if (!isPresent(folder / "tokenizer.json"))
    throw InputError(folder.string() + ": has no tokenizer.json; write one with transformers' "
                                       "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)"
                                       ", or give token ids with --inputs");
  MappedFile file(folder / "tokenizer.json");
  json contents = parseJsonObject(file, file.contents());
  applyTokenizerConfig(folder, contents);
  try {
    return Tokenizer(contents);
  } catch (const json::exception &error) {
    file.refuse(std::string("is not a tokenizer: ") + error.what());
  } catch (const InputError &error) {
    file.refuse(error.what());
  }
}

Tokenizer::Tokenizer(const json &file)
    : bpe(file.at("model")), normalise(readNormaliser(file.value("normalizer", json()))),
      split(readSplitter(file.value("pre_tokenizer", json()))) {
  for (const auto &[spelling, id] : bpe.vocabulary())
    spellings[id] = spelling;
  readAddedTokens(file.value("added_tokens", json::array()),
                  file.value("split_special_tokens", false));
  readFrame(file.value("post_processor", json()));
  readDecoder(file.value("decoder", json()));
}

void Tokenizer::readAddedTokens(const json &list, bool splitsSpecial) {
  for (const json &entry : list) {
    std::string content = entry.at("content");
    AddedToken token{readToken(entry.at("id")), entry.value("lstrip", false),
                     entry.value("rstrip", false)};
    if (entry.value("single_word", false))
      throw InputError("the setting single_word, of the token '" + content + "', is not supported");
    bool isNormalised = entry.value("normalized", false), isSpecial = entry.value("special", false);
    if (isNormalised)
      content = normalise(content);
    spellings[token.id] = isSpecial ? "" : content;
    if (content.empty() || (isSpecial && splitsSpecial))
      continue;
    if (isSpecial)
      specials.push_back(entry.at("content"));
    AddedTokens &tokens = isNormalised ? normalisedTokens : rawTokens;
    tokens.byContent.emplace(content, token);
    tokens.lengths[static_cast<unsigned char>(content.front())].insert(content.size());
  }
}

void Tokenizer::readFrame(const json &processor) {
  std::string type = processor.is_null() ? "ByteLevel" : processor.at("type");
  if (type == "Sequence") {
    for (const json &inner : processor.at("processors"))
      readFrame(inner);
  } else if (type == "TemplateProcessing") {
    std::vector<Token> *side = &prefix;
    for (const json &item : processor.at("single")) {
      if (item.contains("Sequence"))
        side = &suffix;
      else
        for (const json &id : processor.at("special_tokens")
                                  .at(item.at("SpecialToken").at("id").get<std::string>())
                                  .at("ids"))
          side->push_back(readToken(id));
    }
  } else if (type != "ByteLevel") {
    throw InputError("the post_processor " + type + " is not supported");
  }
}

/// `Strip` takes the space off the start of a whole text, and so never off what follows a prompt.
void Tokenizer::readDecoder(const json &decoder) {
  std::string type = decoder.is_null() ? "Fuse" : decoder.at("type");
  if (type == "Sequence")
    for (const json &inner : decoder.at("decoders"))
      readDecoder(inner);
  else if (type == "ByteLevel")
    spellsBytes = true;
  else if (type == "ByteFallback")
    hasByteTokens = true;
  else if (type == "Metaspace")
    space = decoder.at("replacement");
  else if (type == "Replace" && decoder.at("content") == " ")
    space = decoder.at("pattern").at("String");
  else if (type != "Fuse" && type != "Strip")
    throw InputError("the decoder " + type + " is not supported");
}

const std::pair<const std::string, Tokenizer::AddedToken> *
Tokenizer::AddedTokens::findAtStart(std::string_view text) const {
  for (size_t length : lengths[static_cast<unsigned char>(text.front())])
    if (auto found = byContent.find(text.substr(0, length)); found != byContent.end())
      return &*found;
  return nullptr;
}

/// Appends the added tokens of `text`, and has `between` deal with the rest, all in order.
void Tokenizer::findAdded(std::string_view text, const AddedTokens &added,
                          std::vector<Token> &tokens, const TextVisitor &between) {
  static const Pattern leadingSpace = Pattern::regex(R"(\A\s+)"),
                       trailingSpace = Pattern::regex(R"((?<!\s)\s+\z)");
  size_t done = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto *found = at < done ? nullptr : added.findAtStart(text.substr(at));
    if (!found)
      continue;
    const auto &[content, token] = *found;
    std::string_view before = text.substr(done, at - done);
    if (token.stripsLeft)
      for (Pattern::Match spaces : trailingSpace.findAll(before))
        before = before.substr(0, spaces.begin);
    if (!before.empty())
      between(before, done == 0);
    tokens.push_back(token.id);
    done = at + content.size();
    if (token.stripsRight)
      for (Pattern::Match spaces : leadingSpace.findAll(text.substr(done)))
        done += spaces.end;
  }
  if (done < text.size())
    between(text.substr(done), done == 0);
}

std::vector<Token> Tokenizer::encodeUnframed(std::string_view text, WordCache &cache) const {
  constexpr size_t kLongestCached = 32, kMostCached = 1 << 17;
  std::vector<Token> tokens;
  auto encodeWord = [&](const std::string &word) {
    if (auto known = cache.find(word); known != cache.end())
      return (void)tokens.insert(tokens.end(), known->second.begin(), known->second.end());
    auto before = std::ssize(tokens);
    bpe.encode(word, tokens);
    if (word.size() <= kLongestCached && cache.size() < kMostCached)
      cache.try_emplace(word, tokens.begin() + before, tokens.end());
  };
  findAdded(text, rawTokens, tokens, [&](std::string_view raw, bool opensText) {
    findAdded(normalise(std::string(raw)), normalisedTokens, tokens,
              [&](std::string_view part, bool isFirst) {
                std::ranges::for_each(split({std::string(part)}, opensText && isFirst), encodeWord);
              });
  });
  return tokens;
}

void Tokenizer::frameStart(std::vector<Token> &tokens) const {
  if (std::ranges::mismatch(prefix, tokens).in1 != prefix.end())
    tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
}

void Tokenizer::frameEnd(std::vector<Token> &tokens) const {
  tokens.insert(tokens.end(), suffix.begin(), suffix.end());
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  WordCache cache;
  std::vector<Token> tokens = encodeUnframed(text, cache);
  frameStart(tokens);
  frameEnd(tokens);
  return tokens;
}

std::string Tokenizer::bytesOf(Token token) const {
  auto found = spellings.find(token);
  if (found == spellings.end())
    return "";
  const std::string &spelling = found->second;
  if (spellsBytes)
    return bytesOfToken(spelling).value_or(spelling);
  if (uint8_t byte = 0; hasByteTokens && spelling.size() == 6 && spelling.starts_with("<0x") &&
                        std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5])
    return {static_cast<char>(byte)};
  return replaceAll(spelling, space, " ");
}

} // namespace mw::text
