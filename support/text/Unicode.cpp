#include "support/text/Unicode.h"

#include "support/Error.h"

#include <utf8proc.h>

#include <array>
#include <memory>
#include <utility>

namespace mw::text {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

static const uint8_t *bytesOf(std::string_view text) {
  return reinterpret_cast<const uint8_t *>(text.begin());
}

size_t characterLength(std::string_view text) {
  int32_t codePoint = 0;
  return std::max<ssize_t>(utf8proc_iterate(bytesOf(text), std::ssize(text), &codePoint), 0);
}

std::string encodeCharacter(int32_t codePoint) {
  std::array<uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(codePoint, bytes.data())};
}

void requireUtf8(std::string_view text, const std::string &source) {
  for (size_t at = 0; at < text.size();) {
    size_t length = characterLength(text.substr(at));
    if (length == 0)
      throw InputError(source + ": is not valid UTF-8 at byte " + std::to_string(at) +
                       "; save it as UTF-8");
    at += length;
  }
}

std::string normalise(std::string_view text, std::string_view form) {
  int options = UTF8PROC_STABLE | (form.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                (form.starts_with("NFK") ? UTF8PROC_COMPAT : 0);
  uint8_t *mapped = nullptr;
  ssize_t length = utf8proc_map(bytesOf(text), std::ssize(text), &mapped,
                                static_cast<utf8proc_option_t>(options));
  std::unique_ptr<uint8_t, decltype(&std::free)> owner(mapped, std::free);
  if (length < 0)
    throw InputError(std::string("cannot normalise the text: ") + utf8proc_errmsg(length));
  return {mapped, mapped + length};
}

/// How many bytes at the start of `bytes`, which is no whole character, could begin one.
static size_t prefixLength(std::string_view bytes) {
  size_t longest = 0;
  for (size_t length = 1; length <= std::min<size_t>(bytes.size(), 3); ++length)
    for (const char *rest : {"\x80\x80\x80", "\xA0\x80\x80"})
      if (characterLength(std::string(bytes.substr(0, length)) + rest) > length)
        longest = length;
  return longest;
}

std::string Utf8Stream::push(std::string_view bytes) {
  pending += bytes;
  std::string text;
  std::string_view rest = pending;
  while (!rest.empty()) {
    size_t whole = characterLength(rest), begun = whole ? 0 : prefixLength(rest);
    if (begun == rest.size())
      break;
    text += whole ? rest.substr(0, whole) : kReplacement;
    rest.remove_prefix(std::max<size_t>(whole + begun, 1));
  }
  pending = std::string(rest);
  return text;
}

std::string Utf8Stream::finish() {
  return std::exchange(pending, "").empty() ? "" : std::string(kReplacement);
}

} // namespace mw::text
