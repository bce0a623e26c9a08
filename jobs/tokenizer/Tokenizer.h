// Turns text into tokens and back, as a tokenizer.json says.
#pragma once

#include "jobs/tokenizer/Bpe.h"
#include "jobs/tokenizer/Steps.h"

#include <array>
#include <filesystem>
#include <map>
#include <set>

namespace mw::text {

class Tokenizer {
public:
  /// Reads the tokenizer.json and the tokenizer_config.json in a folder. Throws an InputError.
  static Tokenizer open(const std::filesystem::path &folder);

  /// With the tokens that the model wants around a text, such as `<s>`, except for those
  /// that it begins with already. `text` is valid UTF-8.
  std::vector<Token> encode(std::string_view text) const;

  /// The tokens of short words that one thread has met.
  using WordCache = std::unordered_map<std::string, std::vector<Token>>;
  /// Without those tokens, which the next two add.
  std::vector<Token> encodeUnframed(std::string_view text, WordCache &cache) const;
  void frameStart(std::vector<Token> &tokens) const;
  void frameEnd(std::vector<Token> &tokens) const;

  /// As a text spells them.
  const std::vector<std::string> &specialTokens() const { return specials; }

  /// What a token adds to a text, which need not be whole characters. Empty for a special token.
  std::string bytesOf(Token token) const;

private:
  /// A token that is found in the text as a whole, before anything is split.
  struct AddedToken {
    Token id;
    bool stripsLeft, stripsRight;
  };
  struct AddedTokens {
    std::map<std::string, AddedToken, std::less<>> byContent;
    /// By the first byte of the contents: their lengths, the longest first.
    std::array<std::set<size_t, std::greater<>>, 256> lengths;

    /// The longest that `text` begins with, or null.
    const std::pair<const std::string, AddedToken> *findAtStart(std::string_view text) const;
  };
  using TextVisitor = std::function<void(std::string_view text, bool isFirst)>;

  explicit Tokenizer(const nlohmann::json &file);
  void readAddedTokens(const nlohmann::json &list, bool splitsSpecial);
  void readFrame(const nlohmann::json &processor);
  void readDecoder(const nlohmann::json &decoder);
  static void findAdded(std::string_view text, const AddedTokens &added, std::vector<Token> &tokens,
                        const TextVisitor &between);

  Bpe bpe;
  Normaliser normalise;
  Splitter split;
  /// Those that are looked for before the text is normalised, and after.
  AddedTokens rawTokens, normalisedTokens;
  std::vector<Token> prefix, suffix;
  std::vector<std::string> specials;

  std::unordered_map<Token, std::string> spellings;
  bool spellsBytes = false, hasByteTokens = false;
  /// What stands for a space, if anything.
  std::string space;
};

} // namespace mw::text
