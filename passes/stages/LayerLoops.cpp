#include "passes/stages/LayerLoops.h"

#include "ir/Types.h"

namespace mw {

/// The values in the body of `loop` that depend on `sources`.
static DenseSet<Value> dependentsIn(ScanOp loop, ValueRange sources) {
  DenseSet<Value> found(llvm::from_range, sources);
  auto isFound = [&](Value value) { return found.contains(value); };
  for (size_t before = 0; std::exchange(before, found.size()) < found.size();) {
    loop.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!isa<DataFlowOpInterface>(op) && llvm::any_of(op->getOperands(), isFound))
        found.insert_range(op->getResults());
      for (const DataFlowEdge &edge : getDataFlowEdges(op))
        if (llvm::any_of(edge.sources(), isFound))
          found.insert_range(edge.targets());
    });
  }
  return found;
}

/// A loop over layers multiplies what it carries by what it slices. A loop over tokens or over
/// micro-batches multiplies by weights from outside.
static bool runsOverLayers(ScanOp loop) {
  DenseSet<Value> carried = dependentsIn(loop, loop.getCarries()),
                  sliced = dependentsIn(loop, loop.getSlices());
  auto applies = [&](Value weight, Value x) {
    return carried.contains(x) && sliced.contains(weight) && !carried.contains(weight);
  };
  return loop
      ->walk([&](Contraction op) {
        return applies(op.getLhs(), op.getRhs()) || applies(op.getRhs(), op.getLhs())
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

static void collectLayerLoops(Block &block, SmallVectorImpl<ScanOp> &loops) {
  for (ScanOp loop : block.getOps<ScanOp>()) {
    if (loop.getTripCount() > 1 && runsOverLayers(loop))
      loops.push_back(loop);
    else
      collectLayerLoops(*loop.getBody(), loops);
  }
}

static int64_t slicedElements(ScanOp loop) {
  return llvm::sum_of(
      llvm::map_range(loop.getSliced(), [](Value stack) { return typeOf(stack).getNumElements(); }),
      int64_t{0});
}

SmallVector<ScanOp> findLayerLoops(func::FuncOp function) {
  SmallVector<ScanOp> loops;
  collectLayerLoops(function.front(), loops);
  std::ranges::stable_sort(loops, std::greater(), slicedElements);
  return loops;
}

} // namespace mw
