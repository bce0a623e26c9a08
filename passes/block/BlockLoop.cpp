#include "passes/block/BlockLoop.h"

#include "passes/block/TokenChunk.h"

namespace mw {

Blocks Blocks::of(int64_t length, int64_t limit) {
  int64_t fewest = ceilDiv(length, limit);
  for (int64_t tripCount = fewest; tripCount < 2 * fewest; ++tripCount)
    if (length % tripCount == 0)
      return {length, tripCount, length / tripCount};
  return {length, fewest, ceilDiv(length, fewest)};
}

namespace {

/// As a chunk, it is the block of one iteration, and builds inside the loop.
class LoopBuilder final : public TokenChunk {
public:
  LoopBuilder(const WideRegion &region, Blocks blocks, Operation *origin)
      : TokenChunk(origin, blocks.size), region(region), blocks(blocks), outside(origin) {}

  Value positions() override {
    if (!ownPositions)
      ownPositions = slice(outside.reshape(outside.iota(blocks.tripCount * blocks.size, 0),
                                           {blocks.tripCount, blocks.size}));
    return ownPositions;
  }

  ScanOp build() {
    outside.setInsertionPointAfter(region.ops.back().first);
    createLoop();
    for (const auto &[op, split] : region.ops) {
      builder.setOrigin(op);
      if (split.back())
        run(op, split);
    }
    SmallVector<Value> yielded;
    // A term may add arguments to the body, which moves the list of them.
    SmallVector<Value> carries = llvm::to_vector_of<Value>(loop.getCarries());
    for (auto [sum, carry] : llvm::zip(sums, carries)) {
      builder.setOriginOf(sum);
      yielded.push_back(builder.add(carry, termOf(sum.getDefiningOp())));
    }
    for (Value result : stacked)
      yielded.push_back(of(result, dimOf(result)));
    YieldOp::create(builder, loop.getLoc(), yielded);
    replaceRegion();
    return loop;
  }

private:
  size_t dimOf(Value result) const { return *region.ops.lookup(result.getDefiningOp()).back(); }

  Shape stackShape(Value whole, size_t dim) const {
    Shape shape = shapeOfChunk(whole, dim);
    shape.insert(shape.begin(), blocks.tripCount);
    return shape;
  }

  /// Whether the blocks of a tensor follow one another in its memory.
  static bool leads(Value whole, size_t dim) {
    return elementCount(shapeOf(whole).take_front(dim)) == 1;
  }

  void createLoop() {
    SmallVector<Value> zeros;
    SmallVector<Type> stackTypes;
    for (const auto &[op, split] : region.ops) {
      Value result = op->getResult(0);
      if (!split.back()) {
        sums.push_back(result);
        zeros.push_back(
            outside.constant(typeOf(result).clone(getAccumulatorType(elementOf(result))), 0));
      } else if (region.escapes(result)) {
        stacked.push_back(result);
        stackTypes.push_back(typeOf(result).clone(stackShape(result, *split.back())));
      }
    }
    loop = ScanOp::create(outside, blocks.tripCount, zeros, ValueRange(), stackTypes);
    outside.setInsertionPoint(loop);
    builder.setInsertionPointToEnd(loop.getBody());
  }

  Value slice(Value stack) {
    loop.getSlicedMutable().append(stack);
    return loop.getBody()->addArgument(ScanOp::sliceType(stack.getType()), stack.getLoc());
  }

  /// Where the last block overhangs, it repeats the last token.
  Value read(Value whole, size_t dim) override {
    if (leads(whole, dim) && !blocks.areRagged())
      return slice(outside.reshape(whole, stackShape(whole, dim)));
    return TokenChunk::read(whole, dim);
  }

  /// This iteration's term of a sum over the tokens.
  Value termOf(Operation *op) {
    TokenSplit split = region.ops.lookup(op);
    SmallVector<Value> operands = operandsOf(op, split);
    Type element = getAccumulatorType(elementOf(op->getResult(0)));
    if (!isa<Contraction>(op))
      operands.front() = builder.convert(operands.front(), element);
    if (blocks.areRagged()) {
      size_t masked = isa<Contraction>(op) && bytesOf(operands[1]) < bytesOf(operands[0]) ? 1 : 0;
      Value real = builder.less(positions(), static_cast<double>(blocks.length));
      real =
          builder.broadcast(real, shapeOf(operands[masked]), static_cast<int64_t>(*split[masked]));
      operands[masked] = builder.select(real, operands[masked], 0);
    }
    return cloneWith(op, operands, typeOf(op->getResult(0)).clone(element));
  }

  /// The tensor of the shape of `whole` whose blocks are those of `stack`.
  Value unstack(Value stack, Value whole) {
    size_t dim = dimOf(whole);
    if (!leads(whole, dim)) {
      SmallVector<int64_t> order = allDimsOf(stack);
      std::rotate(order.begin(), order.begin() + 1, order.begin() + dim + 1);
      stack = outside.transpose(stack, order);
    }
    Shape padded = shapeOf(whole).vec();
    padded[dim] = blocks.tripCount * blocks.size;
    return outside.slice(outside.reshape(stack, padded), Shape(padded.size(), 0), shapeOf(whole));
  }

  void replaceRegion() {
    for (Operation *dependent : llvm::reverse(region.dependents))
      dependent->moveAfter(loop);
    outside.setInsertionPointAfter(loop);
    for (auto [sum, result] : llvm::zip(sums, loop.getResults())) {
      outside.setOriginOf(sum);
      sum.replaceAllUsesWith(outside.convert(result, elementOf(sum)));
    }
    for (auto [whole, stack] : llvm::zip(stacked, loop.getStacks())) {
      outside.setOriginOf(whole);
      whole.replaceAllUsesWith(unstack(stack, whole));
    }
    for (const auto &[op, split] : llvm::reverse(region.ops))
      op->erase();
  }

  const WideRegion &region;
  Blocks blocks;
  TensorBuilder outside;
  ScanOp loop;
  /// The region's results that become the loop's carries, and its stacks.
  SmallVector<Value> sums, stacked;
  Value ownPositions;
};

} // namespace

ScanOp buildBlockLoop(const WideRegion &region, Blocks blocks, Operation *origin) {
  return LoopBuilder(region, blocks, origin).build();
}

} // namespace mw
