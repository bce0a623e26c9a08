// Decides what the forward pass saves for the backward pass, and prepares it to.
#pragma once

#include "ir/Ops.h"
#include "passes/differentiate/Recomputation.h"

namespace mw {

struct RematPlan {
  Recomputation recomputation;
  /// Where each saved value is found: in itself, or for a value of a loop's body in a new stack.
  DenseMap<Value, Value> saved{};
};

/// Plans for the ops before `end` in its block, which are differentiated by `inputs`. Attentions
/// come to give their statistics, and scans to stack their carries and what else is saved. Stacks
/// that the backward pass turns out not to read are dead.
void planForward(Operation *end, ValueRange inputs, RematPlan &plan);

/// The same for ops that are a recomputation already. Only within their scans is a matmul redone
/// again.
void planRecomputed(Operation *end, ValueRange inputs, RematPlan &plan);

SmallVector<Operation *> opsBefore(Operation *end);

} // namespace mw
