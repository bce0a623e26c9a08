// Recognises attention that a framework has already differentiated, and rewrites both of its
// passes.
#pragma once

#include "passes/normalise/recognise/ScoreRegion.h"

namespace mw::recognise {

enum class Rewritten : uint8_t {
  Nothing,
  BothPasses,
  /// The forward pass here was a recomputation of another.
  BackwardPass,
};

/// Unless it `followsForwardPass`, of any attention, it is no recomputation. `origin` is a number
/// that no other attention has. If the region has a backward pass that cannot be rewritten,
/// `obstacle` says why.
Rewritten rewriteDifferentiated(const ScoreRegion &region, int32_t origin, bool followsForwardPass,
                                std::string &obstacle);

} // namespace mw::recognise
