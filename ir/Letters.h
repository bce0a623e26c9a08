// Dimensions by their letters, as in an einsum.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// "lhs,rhs->result".
inline std::string spell(StringRef lhs, StringRef rhs, StringRef result) {
  return (lhs + "," + rhs + "->" + result).str();
}

/// Where each of `letters` stands in `word`.
inline SmallVector<int64_t> placesIn(StringRef word, StringRef letters) {
  return llvm::map_to_vector(letters, [&](char letter) { return int64_t(word.find(letter)); });
}

} // namespace mw
