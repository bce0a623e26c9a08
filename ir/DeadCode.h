// Clears away what a rewrite has left unused.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Erases the ops under `root` whose results nothing needs.
void eraseDeadOps(Operation *root);

/// Also removes the data-flow edges, such as a loop's carries, that no result of `function` needs.
void eraseDeadValues(func::FuncOp function);

} // namespace mw
