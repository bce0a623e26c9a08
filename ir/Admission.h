// What a program may be made of when it comes in.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Checks what the ops' own verifiers cannot: that there is an entry function with distinct names
/// in its signature, that nothing is recursive, and that there are only tensors and ops that users
/// may write. The evaluator and the passes rely on it. Older spellings of ops are upgraded first.
LogicalResult admit(ModuleOp module);

} // namespace mw
