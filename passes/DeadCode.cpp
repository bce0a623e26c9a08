#include "passes/DeadCode.h"

#include "mlir/IR/Iterators.h"

namespace mw {

void eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

/// The values that `value` is computed from, at first hand.
static SmallVector<Value> sourcesOf(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  SmallVector<Value> sources;
  if (auto scan = dyn_cast<ScanOp>(op)) {
    size_t index = argument ? argument.getArgNumber() : cast<OpResult>(value).getResultNumber();
    if (argument)
      sources.push_back(scan.getOperand(index));
    if (!argument || index < scan.getNumCarries())
      sources.push_back(scan.getYield()->getOperand(index));
    if (index < scan.getNumCarries())
      sources.append({scan.getCarries()[index], scan.getResult(index)});
  } else if (!argument) {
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
  // First the uses go, then the ops that were only there for them, and then the values.
  function.walk([&](ScanOp scan) {
    scan.getYield()->eraseOperands(deadAmong(scan.getResults()));
    size_t carries = scan.getNumCarries();
    for (BlockArgument argument : llvm::reverse(scan.getBody()->getArguments())) {
      size_t index = argument.getArgNumber();
      if (!live.contains(argument) && index < carries)
        scan.getInitsMutable().erase(index);
      else if (!live.contains(argument))
        scan.getSlicedMutable().erase(index - carries);
    }
  });
  eraseDeadOps(function);
  SmallVector<std::pair<ScanOp, BitVector>> loops;
  function.walk([&](ScanOp scan) {
    scan.getBody()->eraseArguments(deadAmong(scan.getBody()->getArguments()));
    loops.emplace_back(scan, deadAmong(scan.getResults()));
  });
  IRRewriter rewriter(function);
  for (auto &[scan, dead] : loops)
    rewriter.eraseOpResults(scan, dead);
}

} // namespace mw
