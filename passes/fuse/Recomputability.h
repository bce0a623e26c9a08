// Finds the values that kernels can compute again for less than it would cost to load them.
#pragma once

#include "ir/Types.h"

#include "llvm/ADT/SetVector.h"

namespace mw {

bool isWideningCast(Operation *op);

/// Whether the user of `use` needs the tensor in memory, whatever fusion decides.
bool needsStoredOperand(OpOperand &use);

/// A value is recomputable if it takes little arithmetic, on stored tensors that together are no
/// larger than itself. A kernel that recomputes it then reads no more than it would have, and no
/// more memory stays live.
class Recomputability {
public:
  explicit Recomputability(func::FuncOp function);

  /// The arithmetic for one element, in additions. Nothing if the result is not recomputable.
  std::optional<int64_t> costOf(Operation *op) const;

private:
  /// A value as a formula over stored tensors.
  struct Formula {
    llvm::SmallSetVector<Value, 4> inputs;
    int64_t cost = 0;
  };

  void collectState(func::FuncOp function);
  std::optional<Formula> derive(Operation *op) const;
  bool addOperand(Formula &formula, OpOperand &use) const;

  /// Only of the ops whose formulas are short.
  DenseMap<Operation *, Formula> formulas;
  /// The values that are updated in place. A later kernel must not read one again.
  DenseSet<Value> state;
};

} // namespace mw
