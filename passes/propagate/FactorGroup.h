// The program as propagation sees it: sets of tensors that share factors.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// An op's operands and results, or the values that one carry, slice or stack of a scan goes
/// through.
struct FactorGroup {
  SmallVector<Value> tensors;
  FactorRule rule;

  /// Whether it sums or looks up along a factor, as opposed to only passing data on.
  bool contracts() const;
};

/// In program order.
std::vector<FactorGroup> collectFactorGroups(func::FuncOp function);

} // namespace mw
