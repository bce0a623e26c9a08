// Decides which results are computed where they are used, and which are stored.
#pragma once

#include "ir/Types.h"

namespace mw {

/// Any choice would be correct. This one stores a result wherever it would otherwise be computed
/// more than once, unless it is only a cast.
class FusionPlan {
public:
  explicit FusionPlan(func::FuncOp function);

  /// Whether kernels compute the result of this pointwise op or view for themselves.
  bool isInlined(Operation *op) const { return inlined.contains(op); }

  /// The einsum of which `root`, a stored elementwise op, can be the epilogue. May be null.
  EinsumOp findMatmul(Operation *root) const;

private:
  /// How the kernels that need a value reach it.
  struct Need {
    SmallPtrSet<Operation *, 2> kernels;
    /// It is read as a tensor, or more than once for each element.
    bool stored = false;
    size_t depth = 0;
  };

  Need needOf(Value value) const;
  void plan(Operation *op);

  DenseMap<Operation *, Need> inlined;
};

} // namespace mw
