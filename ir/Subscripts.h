// The letters of an einsum or a gather.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace mw {

/// "ble,ehd->blhd", taken apart.
struct Subscripts {
  llvm::StringRef lhs, rhs, result;

  explicit Subscripts(llvm::StringRef spec) {
    std::tie(lhs, result) = spec.split("->");
    std::tie(lhs, rhs) = lhs.split(',');
  }

  /// Each letter once: the result's in its order, and then those that it lacks.
  std::string letters() const {
    std::string all = result.str();
    for (char letter : lhs.str() + rhs.str())
      if (all.find(letter) == std::string::npos)
        all += letter;
    return all;
  }

  /// A letter for each of `rank` dimensions: "abc".
  static std::string alphabet(size_t rank) {
    std::string all;
    for (size_t dim = 0; dim < rank; ++dim)
      all += static_cast<char>('a' + dim);
    return all;
  }
};

} // namespace mw
