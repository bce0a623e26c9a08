// UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace mw::text {

/// The bytes of the character that `text` begins with, or 0 if it begins with none.
size_t characterLength(std::string_view text);
std::string encodeCharacter(int32_t codePoint);

/// Throws an InputError, which names `source` and the first bad byte, unless `text` is UTF-8.
void requireUtf8(std::string_view text, const std::string &source);

/// `form` is NFC, NFD, NFKC or NFKD.
std::string normalise(std::string_view text, std::string_view form);

/// Turns bytes that arrive in any chunks into whole characters. Bad ones become U+FFFD.
class Utf8Stream {
public:
  std::string push(std::string_view bytes);
  /// What was still waiting for its other bytes.
  std::string finish();

private:
  std::string pending;
};

} // namespace mw::text
