// Turns attention's short spellings into its regions.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Replaces `op` by an attention that `isNormal()`.
void expandClauses(AttentionOp op);

} // namespace mw
