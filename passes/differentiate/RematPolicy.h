// Prepares the forward pass, so that it keeps what the backward pass may read.
#pragma once

#include "ir/Ops.h"
#include "passes/differentiate/Recomputation.h"

namespace mw {

/// Where each kept value is found: in itself, or for a value of a loop's body in a new stack.
using Kept = DenseMap<Value, Value>;

/// Has the attentions before `gradient` give their statistics, and the loops stack their carries
/// and what `recomputation` keeps. Stacks that the backward pass turns out not to read are dead.
Kept keepForBackward(GradientOp gradient, Recomputation recomputation);

} // namespace mw
