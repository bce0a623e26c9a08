#include "passes/differentiate/ActivityAnalysis.h"

namespace mw {

ActivityAnalysis::ActivityAnalysis(ArrayRef<Operation *> ops, ValueRange inputs,
                                   ValueRange parameters)
    : varied(llvm::from_range, inputs), parameters(llvm::from_range, parameters) {
  for (Operation *op : ops)
    visit(op);
}

bool ActivityAnalysis::inherit(Value value, Value source) {
  return varies(source) && elementOf(value).isFloat() && varied.insert(value).second;
}

void ActivityAnalysis::visit(Operation *op) {
  if (auto flow = dyn_cast<DataFlowOpInterface>(op))
    return followEdges(flow);
  auto differentiable = dyn_cast<DifferentiableOpInterface>(op);
  SmallVector<Value> results = op->getResults();
  if (auto attention = dyn_cast<AttentionOp>(op); attention && !attention.getStatistics().empty())
    llvm::erase(results, attention.getStatistics().front()); // A row's max is only a shift.
  for (Value operand :
       differentiable ? differentiable.getDifferentiatedOperands() : op->getOperands())
    for (Value result : results)
      inherit(result, operand);
  if ((isa<arith::ExtFOp, arith::TruncFOp>(op) || isRearrangement(op)) &&
      isParameter(op->getOperand(0)))
    parameters.insert(op->getResult(0));
}

/// A carry may come to vary only after some iterations, so the regions are visited until none does.
void ActivityAnalysis::followEdges(DataFlowOpInterface op) {
  SmallVector<DataFlowEdge> edges = op.getDataFlowEdges();
  for (const DataFlowEdge &edge : edges)
    if (edge.operand && edge.yields.empty() && isParameter(edge.operand->get()))
      parameters.insert_range(edge.targets());

  auto passOn = [&] {
    bool enteredRegion = false;
    for (const DataFlowEdge &edge : edges)
      for (Value source : edge.sources())
        for (Value target : edge.targets())
          enteredRegion |= inherit(target, source) && target == edge.argument;
    return enteredRegion;
  };
  passOn();
  do {
    for (Region &region : op->getRegions())
      for (Operation &inner : region.front().without_terminator())
        visit(&inner);
  } while (passOn());
}

} // namespace mw
