#include "support/text/Pattern.h"

#include "support/Error.h"
#include "support/text/Unicode.h"

#include <array>
#include <climits>
#include <mutex>

#define ONIG_ESCAPE_UCHAR_COLLISION
#include <oniguruma.h>

namespace mw::text {

static std::string describe(int error, OnigErrorInfo details = {}) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message{};
  onig_error_code_to_str(message.data(), error, &details);
  return reinterpret_cast<const char *>(message.data());
}

static const OnigUChar *unsignedBytes(std::string_view text) {
  return reinterpret_cast<const OnigUChar *>(text.begin());
}

Pattern::Pattern(std::string_view expression, bool isLiteral) {
  OnigEncoding utf8 = ONIG_ENCODING_UTF8;
  static std::once_flag initialised;
  std::call_once(initialised, [&] { onig_initialize(&utf8, 1); });

  OnigRegex compiled = nullptr;
  OnigErrorInfo details{};
  const OnigUChar *first = unsignedBytes(expression);
  if (int status = onig_new(&compiled, first, first + expression.size(), ONIG_OPTION_NONE, utf8,
                            isLiteral ? ONIG_SYNTAX_ASIS : ONIG_SYNTAX_ONIGURUMA, &details))
    throw InputError("cannot use the pattern '" + std::string(expression) +
                     "': " + describe(status, details));
  code.reset(compiled, onig_free);
}

std::vector<Pattern::Match> Pattern::findAll(std::string_view text) const {
  if (text.size() > INT_MAX)
    throw InputError("a text of over 2 GiB cannot be tokenized; split it into documents");
  std::unique_ptr<OnigRegion, void (*)(OnigRegion *)> found(
      onig_region_new(), [](OnigRegion *region) { onig_region_free(region, /*free_self=*/1); });
  const OnigUChar *first = unsignedBytes(text), *last = first + text.size();

  std::vector<Match> matches;
  for (size_t from = 0; !text.empty() && from <= text.size();) {
    int status = onig_search(code.get(), first, last, first + from, last, found.get(), 0);
    if (status == ONIG_MISMATCH)
      break;
    if (status < 0)
      throw InputError("a pattern fails on this text: " + describe(status));
    Match match{static_cast<size_t>(*found->beg), static_cast<size_t>(*found->end)};
    if (match.begin < from || match.end < match.begin)
      throw InputError("a pattern does not move forwards on this text");
    if (!matches.empty() && match.end == matches.back().end)
      from += std::max<size_t>(characterLength(text.substr(from)), 1);
    else
      from = matches.emplace_back(match).end;
  }
  return matches;
}

} // namespace mw::text
