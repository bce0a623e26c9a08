// Which part of a gradient step an op belongs to. This is kept in its location, so that it passes
// to every op that is made from it.
#pragma once

#include "mlir/IR/Location.h"

namespace mw {

enum class Phase : uint8_t {
  Forward,
  Recomputed, ///< Forward work that the backward pass does again.
  Backward,
  Gradient, ///< The part of the backward pass that makes the gradients that were asked for.
};

mlir::Location inPhase(mlir::Location location, Phase phase);
Phase phaseOf(mlir::Location location);
llvm::StringRef toString(Phase phase);

} // namespace mw
