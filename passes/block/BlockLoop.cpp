#include "passes/block/BlockLoop.h"

#include "ir/Program.h"
#include "ir/TensorBuilder.h"
#include "passes/reshard/ShardedType.h"

namespace mw {

Blocks Blocks::of(int64_t length, int64_t limit) {
  int64_t fewest = ceilDiv(length, limit);
  for (int64_t turns = fewest; turns < 2 * fewest; ++turns)
    if (length % turns == 0)
      return {length, turns, length / turns};
  return {length, fewest, ceilDiv(length, fewest)};
}

namespace {

class LoopBuilder {
public:
  LoopBuilder(const WideRegion &region, Blocks blocks, Location location)
      : region(region), blocks(blocks), outside(location, location.getContext()),
        inside(location, location.getContext()) {}

  ScanOp build() {
    outside.setInsertionPointAfter(region.ops.back().first);
    createLoop();
    for (const auto &[op, cut] : region.ops) {
      inside.setLoc(op->getLoc());
      if (cut.back())
        parts[{op->getResult(0), *cut.back()}] = runOnBlock(op, cut);
    }
    SmallVector<Value> yielded;
    for (auto [sum, carry] : llvm::zip(sums, loop.getCarries())) {
      inside.setLoc(sum.getLoc());
      yielded.push_back(inside.add(carry, termOf(sum.getDefiningOp())));
    }
    for (Value result : stacked)
      yielded.push_back(parts.at({result, dimOf(result)}));
    YieldOp::create(inside, loop.getLoc(), yielded);
    replaceRegion();
    return loop;
  }

private:
  size_t dimOf(Value result) const { return *region.ops.lookup(result.getDefiningOp()).back(); }

  Shape blockShape(Value whole, size_t dim) const {
    Shape shape = tensorTypeOf(whole).getShape().vec();
    shape[dim] = blocks.size;
    return shape;
  }

  Shape stackShape(Value whole, size_t dim) const {
    Shape shape = blockShape(whole, dim);
    shape.insert(shape.begin(), blocks.turns);
    return shape;
  }

  /// Whether the blocks of a tensor follow one another in its memory.
  static bool leads(Value whole, size_t dim) {
    return elementCount(shapeOf(whole).take_front(dim)) == 1;
  }

  void createLoop() {
    SmallVector<Value> zeros;
    SmallVector<Type> stackTypes;
    for (const auto &[op, cut] : region.ops) {
      Value result = op->getResult(0);
      if (!cut.back()) {
        sums.push_back(result);
        zeros.push_back(
            outside.constant(typeOf(result).clone(getAccumulatorType(elementOf(result))), 0));
      } else if (region.escapes(result)) {
        stacked.push_back(result);
        stackTypes.push_back(typeOf(result).clone(stackShape(result, *cut.back())));
      }
    }
    loop = ScanOp::create(outside, blocks.turns, zeros, ValueRange(), stackTypes);
    outside.setInsertionPoint(loop);
    inside.setInsertionPointToEnd(loop.getBody());
  }

  Value slice(Value stack) {
    loop.getSlicedMutable().append(stack);
    return loop.getBody()->addArgument(ScanOp::sliceType(stack.getType()), stack.getLoc());
  }

  /// The index of each of this turn's tokens.
  Value positions() {
    if (!ownPositions)
      ownPositions = slice(outside.reshape(outside.iota(blocks.turns * blocks.size, 0),
                                           {blocks.turns, blocks.size}));
    return ownPositions;
  }

  /// This turn's block of `whole`. Where it overhangs, it repeats the last token.
  Value partOf(Value whole, size_t dim) {
    if (Value known = parts.lookup({whole, dim}))
      return known;
    Value part;
    if (isMadeInBlocks(whole))
      part = runOnBlock(whole.getDefiningOp(), *cutAlong(whole.getDefiningOp(), whole, dim));
    else if (leads(whole, dim) && !blocks.areRagged())
      part = slice(outside.reshape(whole, stackShape(whole, dim)));
    else
      part = inside.take(whole, dim, positions());
    return parts[{whole, dim}] = part;
  }

  SmallVector<Value> operandParts(Operation *op, const Cut &cut) {
    SmallVector<Value> operands;
    for (auto [operand, dim] : llvm::zip(op->getOperands(), cut))
      operands.push_back(dim ? partOf(operand, *dim) : operand);
    return operands;
  }

  Value cloneWith(Operation *op, ValueRange operands, RankedTensorType type) {
    Operation *copy = inside.clone(*op);
    copy->setOperands(operands);
    retype(copy->getResult(0), type);
    return copy->getResult(0);
  }

  Value runOnBlock(Operation *op, const Cut &cut) {
    Value result = op->getResult(0);
    size_t dim = *cut.back();
    Shape shape = blockShape(result, dim);
    SmallVector<Value> operands = operandParts(op, cut);
    if (auto start = dyn_cast<StartOp>(op))
      return startOnBlock(start, operands.front());
    if (auto iota = dyn_cast<IotaOp>(op); iota && iota.getDim() == dim)
      return inside.convert(inside.broadcast(positions(), shape, static_cast<int64_t>(dim)),
                            elementOf(result));
    return cloneWith(op, operands, typeOf(result).clone(shape));
  }

  /// An all-reduce combines equal places of tiles, so it need not know where a block lies.
  Value startOnBlock(StartOp start, Value part) {
    Mesh mesh = getMesh(start);
    Collective collective = start.getCollective(mesh);
    for (Layout *layout : {&collective.from, &collective.to}) {
      layout->shape = shapeOf(part).vec();
      llvm::fill(layout->sharding.dims, Splits{});
    }
    return StartOp::create(inside, part, collective, mesh, start.getCause());
  }

  /// This turn's term of a sum over the tokens.
  Value termOf(Operation *op) {
    Cut cut = region.ops.lookup(op);
    SmallVector<Value> operands = operandParts(op, cut);
    Type element = getAccumulatorType(elementOf(op->getResult(0)));
    if (!isa<EinsumOp>(op))
      operands.front() = inside.convert(operands.front(), element);
    if (blocks.areRagged()) {
      size_t masked = isa<EinsumOp>(op) && bytesOf(operands[1]) < bytesOf(operands[0]) ? 1 : 0;
      Value real = inside.less(positions(), static_cast<double>(blocks.length));
      real = inside.broadcast(real, shapeOf(operands[masked]), static_cast<int64_t>(*cut[masked]));
      operands[masked] = inside.select(real, operands[masked], 0);
    }
    return cloneWith(op, operands, typeOf(op->getResult(0)).clone(element));
  }

  /// The tensor of the shape of `whole` whose blocks are those of `stack`.
  Value unstack(Value stack, Value whole) {
    size_t dim = dimOf(whole);
    if (!leads(whole, dim)) {
      auto order = llvm::to_vector(llvm::seq(typeOf(stack).getRank()));
      std::rotate(order.begin(), order.begin() + 1, order.begin() + dim + 1);
      stack = outside.transpose(stack, order);
    }
    Shape padded = shapeOf(whole).vec();
    padded[dim] = blocks.turns * blocks.size;
    return outside.slice(outside.reshape(stack, padded), Shape(padded.size(), 0), shapeOf(whole));
  }

  void replaceRegion() {
    for (Operation *dependent : llvm::reverse(region.dependents))
      dependent->moveAfter(loop);
    outside.setInsertionPointAfter(loop);
    for (auto [sum, result] : llvm::zip(sums, loop.getResults())) {
      outside.setLoc(sum.getLoc());
      sum.replaceAllUsesWith(outside.convert(result, elementOf(sum)));
    }
    for (auto [whole, stack] : llvm::zip(stacked, loop.getStacks())) {
      outside.setLoc(whole.getLoc());
      whole.replaceAllUsesWith(unstack(stack, whole));
    }
    for (const auto &[op, cut] : llvm::reverse(region.ops))
      op->erase();
  }

  const WideRegion &region;
  Blocks blocks;
  TensorBuilder outside, inside;
  ScanOp loop;
  /// The region's results that become the loop's carries, and its stacks.
  SmallVector<Value> sums, stacked;
  DenseMap<std::pair<Value, size_t>, Value> parts;
  Value ownPositions;
};

} // namespace

ScanOp buildBlockLoop(const WideRegion &region, Blocks blocks, Location location) {
  return LoopBuilder(region, blocks, location).build();
}

} // namespace mw
