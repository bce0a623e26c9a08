#include "passes/stages/Stages.h"

#include "ir/State.h"

namespace mw {

Splits stageSplitsOf(Operation *op, const Mesh &mesh) {
  auto stages = op->getAttrOfType<ShardingAttr>(kStagesAttr);
  return stages ? stages.on(mesh).dims.front() : Splits();
}

SmallVector<ScanOp> findStagedLoops(Operation *root) {
  SmallVector<ScanOp> loops;
  root->walk([&](ScanOp loop) {
    if (isStaged(loop))
      loops.push_back(loop);
  });
  return loops;
}

SmallVector<Value> stacksAround(ScanOp loop) {
  return llvm::to_vector(llvm::concat<Value>(loop.getSliced(), loop.getStacks()));
}

OpOperand *findReplacedOperand(OpResult stack) {
  if (!stack.hasOneUse())
    return nullptr;
  OpOperand &use = *stack.use_begin();
  Value old;
  if (auto end = dyn_cast<func::ReturnOp>(use.getOwner()))
    old = getUpdatedArgument(end.getParentOp(), use.getOperandNumber());
  else if (std::optional<DataFlowEdge> edge =
               isa<YieldOp>(use.getOwner()) ? edgeFrom(use) : std::nullopt)
    old = edge->argument;
  if (!old || !old.hasOneUse() || *old.user_begin() != stack.getOwner() ||
      !edgeFrom(*old.use_begin())->changesRank())
    return nullptr;
  return &*old.use_begin();
}

} // namespace mw
