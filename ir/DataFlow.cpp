#include "ir/DataFlow.h"

#include "ir/Ops.h"

#include "mlir/Transforms/RegionUtils.h"

namespace mw {

SmallVector<Value, 2> DataFlowEdge::sources() const {
  SmallVector<Value, 2> values;
  if (operand)
    values.push_back(operand->get());
  for (OpOperand *yielded : yields)
    values.push_back(yielded->get());
  return values;
}

SmallVector<Value, 2> DataFlowEdge::targets() const {
  SmallVector<Value, 2> values{argument, result};
  llvm::erase(values, Value());
  return values;
}

SmallVector<DataFlowEdge> getDataFlowEdges(Operation *op) {
  auto flow = dyn_cast_if_present<DataFlowOpInterface>(op);
  return flow ? flow.getDataFlowEdges() : SmallVector<DataFlowEdge>();
}

SmallVector<DataFlowEdge> getYieldedEdges(Operation *op) {
  return llvm::map_to_vector(op->getResults(), [&](OpResult result) {
    DataFlowEdge edge{.kind = DataFlowEdge::Kind::Forward, .result = result};
    for (Region &region : op->getRegions())
      edge.yields.push_back(
          &region.front().getTerminator()->getOpOperand(result.getResultNumber()));
    return edge;
  });
}

std::optional<DataFlowEdge> edgeInto(Value target) {
  Operation *op =
      isa<BlockArgument>(target) ? target.getParentBlock()->getParentOp() : target.getDefiningOp();
  for (const DataFlowEdge &edge : getDataFlowEdges(op))
    if (edge.argument == target || edge.result == target)
      return edge;
  return std::nullopt;
}

std::optional<DataFlowEdge> edgeFrom(OpOperand &source) {
  Operation *user = source.getOwner();
  for (const DataFlowEdge &edge : getDataFlowEdges(isa<YieldOp>(user) ? user->getParentOp() : user))
    if (edge.operand == &source || llvm::is_contained(edge.yields, &source))
      return edge;
  return std::nullopt;
}

bool isCarry(Value value) {
  std::optional<DataFlowEdge> edge = isa<BlockArgument>(value) ? edgeInto(value) : std::nullopt;
  return edge && edge->kind == DataFlowEdge::Kind::Carry;
}

bool isControlFlow(Operation *op) {
  return op->getNumRegions() > 0 && isa<DataFlowOpInterface>(op);
}

bool isLoop(Operation *op) { return op->hasTrait<trait::Loop>(); }

SmallVector<Value> getCapturedValues(Operation *op) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  return llvm::to_vector(captured);
}

bool usesAny(Operation *op, function_ref<bool(Value)> predicate) {
  WalkResult search = op->walk([&](Operation *user) {
    return llvm::any_of(user->getOperands(), predicate) ? WalkResult::interrupt()
                                                        : WalkResult::advance();
  });
  return search.wasInterrupted();
}

} // namespace mw
