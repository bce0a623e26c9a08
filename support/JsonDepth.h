// Bounds the nesting of JSON. Parsing, printing and copying a value recurse, so its depth is
// checked before it exists.
#pragma once

#include <string>
#include <string_view>

namespace mw {

/// These throw an InputError that names `source`. The second is for a parser that counts as it
/// goes.
void limitJsonDepth(std::string_view text, const std::string &source);
void limitJsonDepth(size_t depth, const std::string &source);

} // namespace mw
