// Byte-pair encoding: the `model` of a tokenizer.json.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace mw::text {

using Token = int64_t;

/// An id in a tokenizer.json. Throws an InputError unless it is from 0 to 2^31 - 1.
Token readToken(const nlohmann::json &id);

class Bpe {
public:
  /// Throws an InputError.
  explicit Bpe(const nlohmann::json &model);

  void encode(const std::string &word, std::vector<Token> &tokens) const;
  const std::unordered_map<std::string, Token> &vocabulary() const { return ids; }

private:
  struct Merge {
    int64_t rank;
    Token result;
  };

  std::optional<Token> find(const std::string &spelling) const;
  std::vector<Token> spell(std::string_view word) const;
  const Merge *mergeOf(Token left, Token right) const;

  std::unordered_map<std::string, Token> ids;
  /// By the left token in the upper half of the key, and the right one in the lower.
  std::unordered_map<int64_t, Merge> merges;
  std::optional<Token> unknown;
  bool fallsBackToBytes, fusesUnknown, prefersWholeWords;
};

} // namespace mw::text
