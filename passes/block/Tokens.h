// What the blocking pass reads off the ops, and what it leaves on its loops.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace mw {

/// On an einsum: the dimensions of its result that run along tokens.
constexpr llvm::StringLiteral kTokenDimsAttr = "mw.token_dims";

/// On a loop over blocks: the tokens that one iteration takes.
constexpr llvm::StringLiteral kTokenBlockAttr = "mw.token_block";

} // namespace mw
