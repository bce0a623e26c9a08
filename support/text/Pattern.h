// Regular expressions over UTF-8. Oniguruma is what the `tokenizers` library uses, and it reads the
// usual forms of Python's too.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct re_pattern_buffer; // NOLINT(readability-identifier-naming)

namespace mw::text {

class Pattern {
public:
  /// These throw an InputError.
  static Pattern regex(std::string_view expression) { return {expression, /*isLiteral=*/false}; }
  static Pattern literal(std::string_view text) { return {text, /*isLiteral=*/true}; }

  struct Match {
    size_t begin, end;
  };
  /// From left to right. A match may be empty, except right after another. `text` is valid UTF-8.
  std::vector<Match> findAll(std::string_view text) const;

private:
  Pattern(std::string_view expression, bool isLiteral);

  std::shared_ptr<re_pattern_buffer> code;
};

} // namespace mw::text
