// Turns text into tokens and back, as a tokenizer.json says.
#pragma once

#include "jobs/tokenizer/Bpe.h"
#include "jobs/tokenizer/Steps.h"

#include <filesystem>

namespace mw::text {

class Tokenizer {
public:
  /// Reads the tokenizer.json in a model's folder. Throws an InputError.
  static Tokenizer open(const std::filesystem::path &folder);

  /// With the tokens that the model wants around a text, such as `<s>`. `text` is valid UTF-8.
  std::vector<Token> encode(std::string_view text) const;

  /// What a token adds to a text, which need not be whole characters. Empty for a special token.
  std::string bytesOf(Token token) const;

private:
  /// A token that is found in the text as a whole, before anything is split.
  struct AddedToken {
    std::string content;
    Token id;
    bool stripsLeft, stripsRight;
  };
  /// Longest first.
  using AddedTokens = std::vector<AddedToken>;
  using TextVisitor = std::function<void(std::string_view text, bool isFirst)>;

  explicit Tokenizer(const nlohmann::json &file);
  void readAddedTokens(const nlohmann::json &list);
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

  std::unordered_map<Token, std::string> spellings;
  bool spellsBytes = false, hasByteTokens = false;
  /// What stands for a space, if anything.
  std::string space;
};

} // namespace mw::text
