// Finds the way in which each argument that a function updates gets its new value without a copy.
#pragma once

#include "ir/Ops.h"

namespace mw {

struct UpdatePlan {
  /// Each value that is computed in the memory of an argument, with the value whose place it takes:
  /// the argument itself, or the carry or the slice as which a loop's body sees it.
  DenseMap<Value, Value> heirs;
  /// The operands of loops and yields through which these pass, and which must not be copied.
  DenseSet<OpOperand *> operands;
};

/// Moves the op that computes each new value, if it can, past the last use of the old one.
void postponeUpdates(func::FuncOp function);

/// The returned values that are marked `mw.may_copy` and cannot be computed in place. Emits a
/// remark for each, which says what is in the way.
SmallVector<OpOperand *> findUpdatesToCopy(func::FuncOp function);

/// Emits an error, which says what is in the way, if an update would take a copy.
FailureOr<UpdatePlan> planUpdates(func::FuncOp function);

} // namespace mw
