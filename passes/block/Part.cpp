#include "passes/block/Part.h"

#include "ir/Program.h"
#include "passes/reshard/ShardedType.h"

namespace mw {

Value Part::of(Value whole, size_t dim) {
  if (Value known = parts.lookup({whole, dim}))
    return known;
  if (isMadeInBlocks(whole))
    return run(whole.getDefiningOp(), *cutAlong(whole.getDefiningOp(), whole, dim));
  Value part = read(whole, dim);
  define(whole, dim, part);
  return part;
}

SmallVector<Value> Part::operandsOf(Operation *op, const Cut &cut) {
  SmallVector<Value> operands;
  for (auto [operand, dim] : llvm::zip(op->getOperands(), cut))
    operands.push_back(dim ? of(operand, *dim) : operand);
  return operands;
}

Value Part::run(Operation *op, const Cut &cut) {
  Value result = op->getResult(0), part;
  size_t dim = *cut.back();
  Shape shape = shapeOfPart(result, dim);
  SmallVector<Value> operands = operandsOf(op, cut);
  if (auto start = dyn_cast<StartOp>(op))
    part = startOnPart(builder, start, operands.front());
  else if (auto iota = dyn_cast<IotaOp>(op); iota && iota.getDim() == dim)
    part = builder.convert(builder.broadcast(positions(), shape, static_cast<int64_t>(dim)),
                           elementOf(result));
  else
    part = cloneWith(op, operands, typeOf(result).clone(shape));
  define(result, dim, part);
  return part;
}

Value Part::cloneWith(Operation *op, ValueRange operands, RankedTensorType type) {
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  retype(copy->getResult(0), type);
  return copy->getResult(0);
}

Shape Part::shapeOfPart(Value whole, size_t dim) const {
  Shape shape = tensorTypeOf(whole).getShape().vec();
  shape[dim] = size;
  return shape;
}

StartOp startOnPart(TensorBuilder &builder, StartOp start, Value tile) {
  Mesh mesh = getMesh(start);
  Collective collective = start.getCollective(mesh);
  Shape shape = shapeOf(tile).vec();
  Splits moved;
  for (Axis axis : collective.axes)
    moved.push_back({axis});
  moved = canonical(moved);
  for (auto [size, from, to] :
       llvm::zip(shape, collective.from.sharding.dims, collective.to.sharding.dims)) {
    bool changes = from != to, gathers = changes && collective.kind == CollectiveKind::AllGather;
    from = gathers ? moved : Splits{};
    to = changes && !gathers ? moved : Splits{};
    size *= gathers ? groupSize(collective.axes) : 1;
  }
  collective.from.shape = collective.to.shape = shape;
  return StartOp::create(builder, tile, collective, mesh, start.getCause());
}

} // namespace mw
