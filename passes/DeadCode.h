// Clears away what a rewrite has left unused.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Erases the ops under `root` whose results nothing needs.
void eraseDeadOps(Operation *root);

} // namespace mw
