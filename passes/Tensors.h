// What several passes ask of a tensor, or of the tensor that a future will give.
#pragma once

#include "ir/OpProperties.h"
#include "ir/Types.h"

namespace mw {

inline RankedTensorType tensorTypeOf(Value value) {
  auto future = dyn_cast<FutureType>(value.getType());
  return future ? future.getTensor() : typeOf(value);
}

inline int64_t elementsOf(Value value) { return tensorTypeOf(value).getNumElements(); }

/// Whether a part of `tensor` is better made again where it is needed than moved or read.
inline bool isRemade(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return op && (isGenerated(op) || isa<BroadcastOp>(op));
}

} // namespace mw
