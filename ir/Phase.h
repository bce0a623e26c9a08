// Which part of a gradient step an op belongs to.
#pragma once

#include "mlir/IR/Builders.h"

namespace mw {

enum class Phase : uint8_t {
  Forward,
  Recomputed, ///< Forward work that the backward pass does again.
  Backward,
  Gradient, ///< The part of the backward pass that makes the gradients that were asked for.
};

llvm::StringRef toString(Phase phase);

/// `mw.phase = "backward"` stands on the ops that give tensors, other than constants and those of
/// the forward pass. A `TensorBuilder` hands it on from an op to those that replace it.
constexpr llvm::StringLiteral kPhaseAttr = "mw.phase";

Phase phaseOf(mlir::Operation *op);
/// That of its op. Block arguments are of the forward pass.
Phase phaseOf(mlir::Value value);

/// Sets the phase of `op` and of the ops within it, and labels their locations.
void moveToPhase(mlir::Operation *op, Phase phase);

/// Gives this phase to the ops that a builder inserts.
mlir::OpBuilder::Listener *getPhaseListener(Phase phase);

/// `location`, which messages then show with the phase after it. No decision depends on the label.
mlir::Location labelWithPhase(mlir::Location location, Phase phase);

} // namespace mw
