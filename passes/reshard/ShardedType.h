// Tensor types that hold their sharding, as all do between resharding and partitioning.
#pragma once

#include "ir/Types.h"

namespace mw {

/// A type without a sharding is replicated.
inline Sharding shardingOf(Value tensor, const Mesh &mesh) {
  if (auto encoding = dyn_cast_if_present<ShardingAttr>(typeOf(tensor).getEncoding()))
    return encoding.on(mesh);
  return Sharding::replicated(rankOf(tensor));
}

inline Layout layoutOf(Value tensor, const Mesh &mesh) {
  return {shapeOf(tensor).vec(), shardingOf(tensor, mesh)};
}

/// Of a tensor that each device has whole, or of a local shard that is moved as it is.
inline Layout replicatedLayout(ArrayRef<int64_t> shape) {
  return {shape.vec(), Sharding::replicated(shape.size())};
}

inline RankedTensorType shardedType(Value like, const Sharding &sharding, const Mesh &mesh) {
  return RankedTensorType::get(shapeOf(like), elementOf(like),
                               ShardingAttr::get(like.getContext(), sharding, mesh));
}

/// Changes a value's type, and the attribute of a constant with it.
inline void retype(Value tensor, RankedTensorType type) {
  tensor.setType(type);
  auto constant = tensor.getDefiningOp<arith::ConstantOp>();
  if (!constant)
    return;
  auto elements = cast<DenseElementsAttr>(constant.getValue());
  constant.setValueAttr(elements.isSplat() ? elements.resizeSplat(type) : elements.reshape(type));
}

} // namespace mw
