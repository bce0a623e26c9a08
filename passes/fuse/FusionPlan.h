// Decides which results are computed where they are used, and which are stored.
#pragma once

#include "passes/fuse/Recomputability.h"

namespace mw {

/// Any choice would be correct. This one stores a result that would otherwise be computed more than
/// once, unless recomputing it moves fewer bytes and takes little arithmetic.
class FusionPlan {
public:
  explicit FusionPlan(func::FuncOp function);

  /// Whether kernels compute the result of this pointwise op or view for themselves.
  bool isInlined(Operation *op) const { return inlined.contains(op); }

  /// The einsum of which `root`, a stored elementwise op, can be the epilogue. May be null.
  Contraction findMatmul(Operation *root) const;

private:
  /// How often a kernel reads each element of a value, in ascending order of cost.
  enum class Repetition : uint8_t {
    Once,
    AlongRows, ///< The same element all along the innermost dimension, so it can be hoisted.
    Anyhow,
  };

  /// How the kernels that need a value reach it.
  struct Need {
    SmallPtrSet<Operation *, 2> kernels;
    /// It is read as a tensor.
    bool stored = false;
    Repetition repetition = Repetition::Once;
    size_t depth = 0;
    /// The value was chosen to be recomputed, with the operands that have no other use.
    bool recomputed = false;
  };

  static Repetition repetitionOf(OpOperand &use);
  Need needOf(Value value) const;
  bool isWorthRecomputing(Operation *op, const Need &need) const;
  void plan(Operation *op);

  Recomputability recomputability;

  DenseMap<Operation *, Need> inlined;
};

} // namespace mw
