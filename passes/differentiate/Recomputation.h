// What the backward pass computes again, so that the forward pass need not keep it.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <array>
#include <optional>

namespace mw {

/// Elementwise work is done again under all of these, since it costs less than its memory.
enum class Recomputation : uint8_t {
  None,
  Mlp,       ///< The matmuls that widen their input, as the first ones of an MLP do.
  Attention, ///< Attention, and the matmuls that feed it.
  Matmuls,   ///< All of a layer but its attention.
  Full,      ///< All of a layer.
};

/// The spellings of `--remat`, in the order of the enumeration.
constexpr std::array<llvm::StringLiteral, 5> kRecomputations{"none", "mlp", "attention", "matmuls",
                                                             "full"};

inline llvm::StringRef toString(Recomputation policy) {
  return kRecomputations[static_cast<size_t>(policy)];
}

inline std::optional<Recomputation> parseRecomputation(llvm::StringRef name) {
  for (size_t index = 0; index < kRecomputations.size(); ++index)
    if (kRecomputations[index] == name)
      return static_cast<Recomputation>(index);
  return std::nullopt;
}

} // namespace mw
