#include "ir/DeadCode.h"

#include "mlir/IR/Iterators.h"

namespace mw {

void eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

/// The values that must exist for `value` to.
static SmallVector<Value> sourcesOf(Value value) {
  SmallVector<Value> sources;
  if (std::optional<DataFlowEdge> edge = edgeInto(value)) {
    sources.append(edge->sources());
    sources.append(edge->targets());
    if (auto op = value.getDefiningOp<DataFlowOpInterface>(); op && op.getPredicate())
      sources.push_back(op.getPredicate());
  } else if (Operation *op = value.getDefiningOp()) {
    op->walk([&](Operation *inner) { llvm::append_range(sources, inner->getOperands()); });
  }
  return sources;
}

void eraseDeadValues(func::FuncOp function) {
  DenseSet<Value> live;
  for (SmallVector<Value> pending(function.front().getTerminator()->getOperands());
       !pending.empty();)
    if (Value value = pending.pop_back_val(); live.insert(value).second)
      pending.append(sourcesOf(value));

  auto deadAmong = [&](ValueRange values) {
    BitVector dead;
    for (Value value : values)
      dead.push_back(!live.contains(value));
    return dead;
  };
  // First the dead edges' sources go, then the ops that only made those, and then the targets.
  function.walk([&](DataFlowOpInterface op) {
    SmallVector<unsigned> operands;
    for (const DataFlowEdge &edge : op.getDataFlowEdges())
      if (edge.operand && !live.contains(edge.targets().front()))
        operands.push_back(edge.operand->getOperandNumber());
    for (unsigned index : llvm::reverse(operands))
      op.eraseEdgeOperand(index);
    for (Region &region : op->getRegions())
      region.front().getTerminator()->eraseOperands(deadAmong(op->getResults()));
  });
  eraseDeadOps(function);
  SmallVector<std::pair<Operation *, BitVector>> narrowed;
  function.walk([&](DataFlowOpInterface op) {
    for (Region &region : op->getRegions())
      region.front().eraseArguments(deadAmong(region.getArguments()));
    if (BitVector dead = deadAmong(op->getResults()); dead.any())
      narrowed.emplace_back(op, dead);
  });
  IRRewriter rewriter(function);
  for (auto &[op, dead] : narrowed)
    rewriter.eraseOpResults(op, dead);
}

} // namespace mw
