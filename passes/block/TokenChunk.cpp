#include "passes/block/TokenChunk.h"

#include "ir/Program.h"
#include "passes/Tensors.h"
#include "passes/reshard/ShardedType.h"

namespace mw {

Value TokenChunk::of(Value whole, size_t dim) {
  if (Value known = chunks.lookup({whole, dim}))
    return known;
  if (isRemade(whole))
    return run(whole.getDefiningOp(), *splitAlong(whole.getDefiningOp(), whole, dim));
  Value chunk = read(whole, dim);
  define(whole, dim, chunk);
  return chunk;
}

SmallVector<Value> TokenChunk::operandsOf(Operation *op, const TokenSplit &split) {
  SmallVector<Value> operands;
  for (auto [operand, dim] : llvm::zip(op->getOperands(), split))
    operands.push_back(dim ? of(operand, *dim) : operand);
  return operands;
}

Value TokenChunk::run(Operation *op, const TokenSplit &split) {
  Value result = op->getResult(0), chunk;
  size_t dim = *split.back();
  Shape shape = shapeOfChunk(result, dim);
  SmallVector<Value> operands = operandsOf(op, split);
  if (auto start = dyn_cast<StartOp>(op))
    chunk = startOnChunk(builder, start, operands.front());
  else if (auto iota = dyn_cast<IotaOp>(op); iota && iota.getDim() == dim)
    chunk = builder.convert(builder.broadcast(positions(), shape, static_cast<int64_t>(dim)),
                            elementOf(result));
  else
    chunk = cloneWith(op, operands, typeOf(result).clone(shape));
  define(result, dim, chunk);
  return chunk;
}

Value TokenChunk::cloneWith(Operation *op, ValueRange operands, RankedTensorType type) {
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  retype(copy->getResult(0), type);
  return copy->getResult(0);
}

Shape TokenChunk::shapeOfChunk(Value whole, size_t dim) const {
  Shape shape = tensorTypeOf(whole).getShape().vec();
  shape[dim] = size;
  return shape;
}

StartOp startOnChunk(TensorBuilder &builder, StartOp start, Value tile) {
  Mesh mesh = getMesh(start);
  Collective collective = start.getCollective(mesh);
  Shape shape = shapeOf(tile).vec();
  Splits moved = splitsOver(collective.axes);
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
