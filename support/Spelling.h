// Reading words as people type them, and suggesting the one that was meant.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace mw {

/// Without the white space at either end.
std::string_view trim(std::string_view text);

std::string_view withoutByteOrderMark(std::string_view text);

std::string lowercase(std::string_view text);

std::string join(std::span<const std::string> words, std::string_view separator);

/// The end of a message about an unknown `word`: "; did you mean 'length'?" if one of `known` is
/// near it, and otherwise "; expected one of batch, length". Empty if nothing is known.
std::string suggestion(std::string_view word, std::span<const std::string> known);

} // namespace mw
