// Two variants of the ops in ProgramOps.td, which are marked by attributes of the dialect.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// `mw.scan while carry(%again = %first : tensor<i1>, ...) {...}` takes turns for as long as its
/// first carry is true, which may be never. It has no slices or stacks, and counts as one turn
/// wherever a cost is predicted.
constexpr llvm::StringLiteral kWhileAttr = "mw.while";

inline bool isWhile(ScanOp scan) { return scan->hasAttr(kWhileAttr); }
/// With its body's arguments, and no terminator.
ScanOp createWhile(ImplicitLocOpBuilder &builder, ValueRange inits);

/// `mw.constrain %x to <[dp], []> {mw.open = array<i64: 1>}` lets propagation cut these dimensions
/// further.
constexpr llvm::StringLiteral kOpenAttr = "mw.open";

} // namespace mw
