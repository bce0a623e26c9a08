// Prepares grouped matmuls for their kernels, which take one row at a time, in the order of the
// groups.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// What `mw.matmul_kernel` takes after `grouped`.
struct RowOrder {
  Value order, bounds;
};

/// Gives a result that sums several rows a reduction of its own, and sorts each routing's rows
/// once.
DenseMap<Operation *, RowOrder> orderRows(func::FuncOp function);

} // namespace mw
