// Builders and verifiers of the ops in DeviceOps.td.

#include "ir/Types.h"

namespace mw {

static std::optional<CollectiveKind> parseKind(StringRef name) {
  for (int index = 0; index <= static_cast<int>(CollectiveKind::Permute); ++index)
    if (auto kind = static_cast<CollectiveKind>(index); name == StringRef(toString(kind)))
      return kind;
  return std::nullopt;
}

LogicalResult ReshardOp::verify() {
  if (shapeOf(getInput()) != shapeOf(getResult()) ||
      elementOf(getInput()) != elementOf(getResult()))
    return emitOpError("must keep the shape and the element type");
  return success();
}

void StartOp::build(OpBuilder &builder, OperationState &state, Value input,
                    const Collective &collective, const Mesh &mesh, StringRef cause) {
  MLIRContext *context = builder.getContext();
  Sharding axes = Sharding::replicated(1);
  for (Axis axis : collective.axes)
    axes.dims.front().push_back({axis});
  auto tile = RankedTensorType::get(collective.to.localShape(), elementOf(input));
  build(builder, state, FutureType::get(context, tile), toString(collective.kind),
        ShardingAttr::get(context, axes, mesh), input, collective.from.shape,
        ShardingAttr::get(context, collective.from.sharding, mesh), collective.to.shape,
        ShardingAttr::get(context, collective.to.sharding, mesh),
        collective.offsets.empty() ? nullptr : builder.getDenseI64ArrayAttr(collective.offsets),
        cause);
}

Collective StartOp::getCollective(const Mesh &mesh) {
  return {parseKind(getKind()).value_or(CollectiveKind::Exchange),
          axesOf(getAxes().on(mesh).dims.front()),
          {getFromShape().vec(), getFromSharding().on(mesh)},
          {getToShape().vec(), getToSharding().on(mesh)},
          getOffsets().value_or(ArrayRef<int64_t>()).vec()};
}

LogicalResult StartOp::verify() {
  if (!parseKind(getKind()))
    return emitOpError("has the unknown kind '") << getKind() << "'";
  size_t rank = rankOf(getInput());
  if (getAxes().getNamed().dims.size() != 1 ||
      !llvm::all_equal({rank, getFromShape().size(), getToShape().size(),
                        getFromSharding().getNamed().dims.size(),
                        getToSharding().getNamed().dims.size()}))
    return emitOpError("needs one list of axes, and shapes and shardings of its operand's rank");
  return success();
}

} // namespace mw
