#include "jobs/tokenizer/Bpe.h"

#include "support/Error.h"
#include "support/text/Unicode.h"

#include <nlohmann/json.hpp>

#include <queue>

namespace mw::text {

using nlohmann::json;

Token readToken(const json &id) {
  if (!id.is_number_unsigned() || id > INT32_MAX)
    throw InputError("a token has the id " + id.dump());
  return id;
}

Bpe::Bpe(const json &model)
    : fallsBackToBytes(model.value("byte_fallback", false)),
      fusesUnknown(model.value("fuse_unk", false)),
      prefersWholeWords(model.value("ignore_merges", false)) {
  if (model.value("type", "BPE") != "BPE" || !model.contains("merges"))
    throw InputError("only BPE tokenizers are supported, and this is " +
                     model.value("type", "another"));
  for (const char *key : {"continuing_subword_prefix", "end_of_word_suffix", "dropout"})
    if (json setting = model.value(key, json());
        !setting.is_null() && setting != json("") && setting != 0)
      throw InputError(std::string("the setting ") + key + " is not supported");

  for (const auto &[spelling, id] : model.at("vocab").items())
    ids[spelling] = readToken(id);
  if (json spelling = model.value("unk_token", json()); !spelling.is_null())
    unknown = find(spelling);
  int64_t rank = 0;
  for (const json &merge : model.at("merges")) {
    std::string left = merge.is_string() ? merge : merge.at(0), right;
    if (size_t space = left.find(' '); !merge.is_string()) {
      right = merge.at(1);
    } else if (space != std::string::npos) {
      right = left.substr(space + 1);
      left.resize(space);
    }
    std::optional<Token> first = find(left), second = find(right), both = find(left + right);
    if (!first || !second || !both)
      throw InputError("the merge " + merge.dump() + " is not of tokens in the vocabulary");
    merges[*first << 32 | *second] = {rank++, *both};
  }
}

std::optional<Token> Bpe::find(const std::string &spelling) const {
  auto found = ids.find(spelling);
  return found == ids.end() ? std::nullopt : std::optional(found->second);
}

const Bpe::Merge *Bpe::mergeOf(Token left, Token right) const {
  auto found = merges.find(left << 32 | right);
  return found == merges.end() ? nullptr : &found->second;
}

/// A token for each character, or for each of its bytes. One that has neither is unknown, and is
/// left out if the vocabulary has no token for that.
std::vector<Token> Bpe::spell(std::string_view word) const {
  std::vector<Token> tokens;
  for (bool wasUnknown = false; !word.empty();) {
    std::string character(word.substr(0, std::max<size_t>(characterLength(word), 1)));
    word.remove_prefix(character.size());
    std::vector<std::optional<Token>> parts{find(character)};
    if (!parts.front() && fallsBackToBytes) {
      parts.clear();
      for (unsigned char byte : character) {
        std::array<char, 8> spelling{};
        std::snprintf(spelling.data(), spelling.size(), "<0x%02X>", byte);
        parts.push_back(find(spelling.data()));
      }
    }
    bool isUnknown = std::ranges::count(parts, std::optional<Token>()) > 0;
    if (!isUnknown)
      std::ranges::transform(parts, std::back_inserter(tokens), [](auto part) { return *part; });
    else if (unknown && !(fusesUnknown && wasUnknown))
      tokens.push_back(*unknown);
    wasUnknown = isUnknown;
  }
  return tokens;
}

/// Merges the pair of lowest rank, the leftmost first, until none is left. A word may be a whole
/// text, so the symbols are a linked list and the pairs wait in a heap.
void Bpe::encode(const std::string &word, std::vector<Token> &tokens) const {
  if (std::optional<Token> whole = prefersWholeWords ? find(word) : std::nullopt)
    return tokens.push_back(*whole);

  constexpr Token kGone = -1;
  std::vector<Token> symbols = spell(word);
  int64_t count = std::ssize(symbols);
  std::vector<int64_t> before(count), after(count);
  auto mergeAt = [&](int64_t left) {
    bool hasPair = left >= 0 && symbols[left] != kGone && after[left] < count;
    return hasPair ? mergeOf(symbols[left], symbols[after[left]]) : nullptr;
  };
  using Candidate = std::pair<int64_t, int64_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  auto consider = [&](int64_t left) {
    if (const Merge *merge = mergeAt(left))
      candidates.emplace(merge->rank, left);
  };
  for (int64_t at = 0; at < count; ++at) {
    before[at] = at - 1;
    after[at] = at + 1;
    consider(at);
  }

  while (!candidates.empty()) {
    auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge *merge = mergeAt(left);
    if (!merge || merge->rank != rank)
      continue;
    symbols[left] = merge->result;
    symbols[after[left]] = kGone;
    after[left] = after[after[left]];
    if (after[left] < count)
      before[after[left]] = left;
    consider(before[left]);
    consider(left);
  }
  std::ranges::remove_copy(symbols, std::back_inserter(tokens), kGone);
}

} // namespace mw::text
