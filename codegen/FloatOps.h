// How all back ends count a scalar region's arithmetic.
#pragma once

#include "ir/Ops.h"

namespace mw {

inline int64_t countFloatOps(Region &region) {
  return llvm::count_if(region.getOps(), [](Operation &op) {
    return !isa<LoadOp, arith::ConstantOp>(op) &&
           llvm::any_of(op.getResultTypes(), llvm::IsaPred<FloatType>);
  });
}

} // namespace mw
