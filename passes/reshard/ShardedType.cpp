#include "passes/reshard/ShardedType.h"

namespace mw {

Sharding shardingOf(Value tensor, const Mesh &mesh) {
  if (auto encoding = dyn_cast_if_present<ShardingAttr>(typeOf(tensor).getEncoding()))
    return encoding.on(mesh);
  return Sharding::replicated(rankOf(tensor));
}

Layout layoutOf(Value tensor, const Mesh &mesh) {
  return {shapeOf(tensor).vec(), shardingOf(tensor, mesh)};
}

Layout replicatedLayout(ArrayRef<int64_t> shape) {
  return {shape.vec(), Sharding::replicated(shape.size())};
}

RankedTensorType shardedType(Value like, const Sharding &sharding, const Mesh &mesh) {
  return RankedTensorType::get(shapeOf(like), elementOf(like),
                               ShardingAttr::get(like.getContext(), sharding, mesh));
}

void retype(Value tensor, RankedTensorType type) {
  tensor.setType(type);
  auto constant = tensor.getDefiningOp<arith::ConstantOp>();
  if (!constant)
    return;
  auto elements = cast<DenseElementsAttr>(constant.getValue());
  constant.setValueAttr(elements.isSplat() ? elements.resizeSplat(type) : elements.reshape(type));
}

} // namespace mw
