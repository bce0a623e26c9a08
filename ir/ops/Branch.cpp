// mw.if.

#include "ir/ops/Verification.h"

namespace mw {

void IfOp::build(OpBuilder &builder, OperationState &state, TypeRange results, Value condition) {
  state.addOperands(condition);
  state.addTypes(results);
  state.addRegion()->emplaceBlock();
  state.addRegion()->emplaceBlock();
}

LogicalResult IfOp::verifyRegions() {
  return success(succeeded(verifyRegion(getThenRegion(), "first branch", {}, getResultTypes())) &&
                 succeeded(verifyRegion(getElseRegion(), "second branch", {}, getResultTypes())));
}

SmallVector<DataFlowEdge> IfOp::getDataFlowEdges() { return getYieldedEdges(*this); }

Value IfOp::getPredicate() { return getCondition(); }

} // namespace mw
