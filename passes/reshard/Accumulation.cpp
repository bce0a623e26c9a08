#include "passes/reshard/Accumulation.h"

#include "ir/Types.h"

namespace mw {

bool isZeros(Value value) { return matchPattern(value, m_AnyZeroFloat()); }

bool isAccumulator(Value value) {
  if (!value.hasOneUse() || !isCarry(value))
    return false;
  DataFlowEdge carry = *edgeInto(value);
  auto sum = carry.yields.front()->get().getDefiningOp<arith::AddFOp>();
  return sum == *value.user_begin() && sum->hasOneUse() && isZeros(carry.operand->get());
}

bool isAccumulated(Value value) {
  while (value.hasOneUse()) {
    OpOperand &use = *value.use_begin();
    if (isLinear(use.getOwner())) {
      value = use.getOwner()->getResult(0);
      continue;
    }
    std::optional<DataFlowEdge> edge = isa<YieldOp>(use.getOwner()) ? edgeFrom(use) : std::nullopt;
    if (!edge || edge->kind != DataFlowEdge::Kind::Stack)
      return edge && edge->argument && isAccumulator(edge->argument);
    value = edge->result;
  }
  return false;
}

} // namespace mw
