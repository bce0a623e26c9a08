// State: the arguments that a program updates in place, so that each run goes on from the last.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// On a result, `mw.updates = 3` makes it the new value of argument 3. It then has that argument's
/// sharding and is computed in its memory; a program in which that would take a copy is refused.
constexpr llvm::StringLiteral kUpdatesAttr = "mw.updates";

/// On such a result: where it cannot be computed in place, it is copied there, with a note.
constexpr llvm::StringLiteral kMayCopyAttr = "mw.may_copy";

/// On an argument that is not a weight, `mw.state = "optimizer"` says what a report counts it as.
constexpr llvm::StringLiteral kStateAttr = "mw.state";
constexpr llvm::StringLiteral kOptimizerState = "optimizer", kCacheState = "kv_cache";

/// The argument that a result updates, or null.
inline BlockArgument getUpdatedArgument(func::FuncOp function, unsigned result) {
  auto number = function.getResultAttrOfType<IntegerAttr>(result, kUpdatesAttr);
  return number ? function.getArgument(number.getInt()) : nullptr;
}

} // namespace mw
