// Regular expressions over UTF-8.
#pragma once

#include <memory>
#include <string>
#include <vector>

struct pcre2_real_code_8; // NOLINT(readability-identifier-naming)

namespace mw::text {

class Pattern {
public:
  /// Throws an InputError.
  static Pattern regex(std::string_view expression);
  static Pattern literal(std::string_view text);

  struct Match {
    size_t begin, end;
  };
  /// From left to right. None is empty. `text` is valid UTF-8.
  std::vector<Match> findAll(std::string_view text) const;

private:
  Pattern(const std::string &expression, uint32_t options);

  std::shared_ptr<pcre2_real_code_8> code;
};

} // namespace mw::text
