#include "jobs/tokenizer/Pattern.h"

#include "support/Error.h"

#include <array>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace mw::text {

static std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char *>(message.data());
}

Pattern::Pattern(const std::string &expression, uint32_t options) {
  int error = 0;
  size_t place = 0;
  code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.data()), expression.size(),
                           options | PCRE2_UTF, &error, &place, nullptr),
             pcre2_code_free);
  if (!code)
    throw InputError("cannot use the pattern '" + expression + "': " + describe(error));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
}

/// PCRE2's own `\s` also takes U+180E, which Unicode no longer counts as a space.
Pattern Pattern::regex(std::string_view expression) {
  std::string spelt;
  for (size_t at = 0; at < expression.size();) {
    std::string_view item = expression.substr(at, expression[at] == '\\' ? 2 : 1);
    spelt += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
    at += item.size();
  }
  return {spelt, PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C};
}

Pattern Pattern::literal(std::string_view text) { return {std::string(text), PCRE2_LITERAL}; }

std::vector<Pattern::Match> Pattern::findAll(std::string_view text) const {
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> found(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  auto search = [&](size_t from, uint32_t options) {
    return pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.begin()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, found.get(), nullptr);
  };
  std::vector<Match> matches;
  for (size_t from = 0; from < text.size(); from = matches.back().end) {
    int status = search(from, 0);
    if (status == PCRE2_ERROR_JIT_STACKLIMIT)
      status = search(from, PCRE2_NO_JIT);
    if (status == PCRE2_ERROR_NOMATCH)
      break;
    if (status < 0)
      throw InputError("the tokenizer's pattern fails on this text: " + describe(status));
    const size_t *ends = pcre2_get_ovector_pointer(found.get());
    if (ends[0] < from || ends[1] <= ends[0])
      throw InputError("the tokenizer's pattern does not move forwards on this text");
    matches.push_back({ends[0], ends[1]});
  }
  return matches;
}

} // namespace mw::text
