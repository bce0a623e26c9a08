#include "jobs/tokenizer/Steps.h"

#include "support/Error.h"
#include "support/text/Pattern.h"
#include "support/text/Unicode.h"

#include <nlohmann/json.hpp>

namespace mw::text {

using nlohmann::json;

constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// A printable byte stands for itself, and the others take the characters from U+0100 on.
static const std::array<std::string, 256> &byteSpellings() {
  static const std::array<std::string, 256> spellings = [] {
    std::array<std::string, 256> all;
    int32_t next = 0x100;
    for (int32_t byte = 0; byte < 256; ++byte) {
      bool printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      all[byte] = encodeCharacter(printable ? byte : next++);
    }
    return all;
  }();
  return spellings;
}

std::optional<std::string> bytesOfToken(std::string_view token) {
  std::string bytes;
  while (!token.empty()) {
    const auto *found = std::ranges::find(byteSpellings(), token.substr(0, characterLength(token)));
    if (found == byteSpellings().end())
      return std::nullopt;
    bytes += static_cast<char>(found - byteSpellings().begin());
    token.remove_prefix(found->size());
  }
  return bytes;
}

std::string replaceAll(std::string_view text, std::string_view old, std::string_view replacement) {
  std::string result;
  for (size_t at = 0; !old.empty() && (at = text.find(old)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(replacement);
    text.remove_prefix(at + old.size());
  }
  return result.append(text);
}

static Pattern readPattern(const json &step) {
  const json &pattern = step.at("pattern");
  return pattern.contains("Regex") ? Pattern::regex(pattern["Regex"].get<std::string>())
                                   : Pattern::literal(pattern.at("String").get<std::string>());
}

/// The steps of a `Sequence` under `key`, or else the step alone.
template <typename Step>
static std::vector<Step> readEach(const json &step, const char *key, Step (*read)(const json &)) {
  if (step.is_null())
    return {};
  if (step.at("type") != "Sequence")
    return {read(step)};
  std::vector<Step> steps;
  for (const json &inner : step.at(key))
    std::ranges::move(readEach(inner, key, read), std::back_inserter(steps));
  return steps;
}

//===------------------------------------------------------------------------------------------===//
// Normalisers
//===------------------------------------------------------------------------------------------===//

static Normaliser readOneNormaliser(const json &step) {
  std::string type = step.at("type");
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return [type](const std::string &text) { return normalise(text, type); };
  if (type == "Prepend")
    return [prefix = step.at("prepend").get<std::string>()](const std::string &text) {
      return text.empty() ? text : prefix + text;
    };
  if (type != "Replace")
    throw InputError("the normalizer " + type + " is not supported");
  return [pattern = readPattern(step),
          content = step.at("content").get<std::string>()](const std::string &text) {
    std::string result;
    size_t done = 0;
    for (auto [begin, end] : pattern.findAll(text)) {
      result.append(text, done, begin - done).append(content);
      done = end;
    }
    return result.append(text, done);
  };
}

Normaliser readNormaliser(const json &step) {
  return [steps = readEach(step, "normalizers", readOneNormaliser)](std::string text) {
    for (const Normaliser &each : steps)
      text = each(std::move(text));
    return text;
  };
}

//===------------------------------------------------------------------------------------------===//
// Splitters
//===------------------------------------------------------------------------------------------===//

namespace {

/// A stretch of a word. It is a delimiter, or what is between two.
struct Segment {
  size_t begin, end;
  bool isDelimiter;
};

/// Whether a segment and the one after it make one word.
using JoinRule = bool (*)(const Segment &, const Segment &);

} // namespace

/// With `inverts`, it is the text between the matches that delimits.
static std::vector<Segment> findSegments(const Pattern &pattern, std::string_view word,
                                         bool inverts) {
  std::vector<Segment> segments;
  size_t done = 0;
  for (auto [begin, end] : pattern.findAll(word)) {
    if (begin > done)
      segments.push_back({done, begin, inverts});
    segments.push_back({begin, end, !inverts});
    done = end;
  }
  if (done < word.size())
    segments.push_back({done, word.size(), inverts});
  return segments;
}

static JoinRule joinRuleOf(const std::string &behaviour) {
  using S = const Segment &;
  if (behaviour == "Isolated" || behaviour == "Removed")
    return [](S, S) { return false; };
  if (behaviour == "MergedWithPrevious")
    return [](S left, S right) { return !left.isDelimiter && right.isDelimiter; };
  if (behaviour == "MergedWithNext")
    return [](S left, S right) { return left.isDelimiter && !right.isDelimiter; };
  if (behaviour == "Contiguous")
    return [](S left, S right) { return left.isDelimiter == right.isDelimiter; };
  throw InputError("a pre_tokenizer that leaves its matches " + behaviour + " is not supported");
}

static Splitter splitAt(const Pattern &pattern, const std::string &behaviour,
                        bool inverts = false) {
  return [=, joins = joinRuleOf(behaviour), removes = behaviour == "Removed"](const Words &words,
                                                                              bool) {
    Words parts;
    for (const std::string &word : words) {
      std::vector<Segment> segments = findSegments(pattern, word, inverts);
      for (size_t index = 0, begin = 0; index < segments.size(); ++index) {
        const Segment &segment = segments[index];
        if (index + 1 < segments.size() && joins(segment, segments[index + 1]))
          continue;
        if (segment.end > begin && !(removes && segment.isDelimiter))
          parts.push_back(word.substr(begin, segment.end - begin));
        begin = segment.end;
      }
    }
    return parts;
  };
}

static Splitter readByteLevel(const json &step) {
  Splitter split =
      step.value("use_regex", true) ? splitAt(Pattern::regex(kGpt2Words), "Isolated") : nullptr;
  return [split, addsSpace = step.value("add_prefix_space", true)](Words words, bool) {
    for (std::string &word : words)
      if (addsSpace && !word.starts_with(' '))
        word.insert(0, " ");
    if (split)
      words = split(words, false);
    for (std::string &word : words)
      for (unsigned char byte : std::exchange(word, ""))
        word += byteSpellings()[byte];
    return words;
  };
}

static Splitter readMetaspace(const json &step) {
  std::string space = step.at("replacement");
  std::string scheme =
      step.value("add_prefix_space", true) ? step.value("prepend_scheme", "always") : "never";
  Splitter split =
      step.value("split", true) ? splitAt(Pattern::literal(space), "MergedWithNext") : nullptr;
  return [=](Words words, bool opensText) {
    for (std::string &word : words) {
      word = replaceAll(word, " ", space);
      bool isFirst = std::exchange(opensText, false);
      if (!word.starts_with(space) && (scheme == "always" || (scheme == "first" && isFirst)))
        word.insert(0, space);
    }
    return split ? split(words, false) : words;
  };
}

static Splitter readOneSplitter(const json &step) {
  std::string type = step.at("type");
  if (type == "ByteLevel")
    return readByteLevel(step);
  if (type == "Metaspace")
    return readMetaspace(step);
  if (type == "Digits")
    return splitAt(Pattern::regex(step.value("individual_digits", false) ? "\\p{N}" : "\\p{N}+"),
                   "Isolated");
  if (type == "Split")
    return splitAt(readPattern(step), step.at("behavior"), step.value("invert", false));
  throw InputError("the pre_tokenizer " + type + " is not supported");
}

Splitter readSplitter(const json &step) {
  return [steps = readEach(step, "pretokenizers", readOneSplitter)](Words words, bool opensText) {
    for (const Splitter &each : steps)
      words = each(words, opensText);
    return words;
  };
}

} // namespace mw::text
