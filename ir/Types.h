// Element types and shapes of the dialect's values.
#pragma once

#include "ir/OpProperties.h"

namespace mw {

bool isSupportedScalar(Type type);

/// Of a supported scalar type, or of a tensor's elements.
DType getDType(Type type);
Type getElementType(DType dtype, MLIRContext *context);

/// The type in which sums of `element` are taken: f32 for narrower floats, and otherwise itself.
Type getAccumulatorType(Type element);

inline RankedTensorType typeOf(Value tensor) { return cast<RankedTensorType>(tensor.getType()); }
inline Type elementOf(Value value) { return getElementTypeOrSelf(value.getType()); }
inline ArrayRef<int64_t> shapeOf(Value tensor) { return typeOf(tensor).getShape(); }
inline size_t rankOf(Value tensor) { return shapeOf(tensor).size(); }
/// 0, 1, 2 and so on, up to its rank.
inline SmallVector<int64_t> allDimsOf(Value tensor) {
  return llvm::to_vector(llvm::seq(typeOf(tensor).getRank()));
}
int64_t bytesOf(Value tensor);

/// The two enumerations have the same cases; one is an attribute, and the other free of MLIR.
inline Combiner toCombiner(Reduction reduction) { return static_cast<Combiner>(reduction); }

} // namespace mw
