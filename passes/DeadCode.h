// Clears away what a rewrite has left unused.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Erases the ops under `root` whose results nothing needs.
void eraseDeadOps(Operation *root);

/// Also takes out of loops the carries, slices and stacks that no result of `function` depends on.
void eraseDeadValues(func::FuncOp function);

} // namespace mw
