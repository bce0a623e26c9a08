#include "passes/propagate/FactorGroup.h"

#include "ir/State.h"
#include "ir/Types.h"

namespace mw {

bool FactorGroup::contracts() const {
  return llvm::any_of(rule.factors, [](const Factor &factor) {
    return factor.kind == FactorKind::Reduced || factor.kind == FactorKind::Indexed;
  });
}

static FactorGroup groupSliceWithStack(Value slice, Value stack) {
  FactorRule rule = FactorRule::elementwise(shapeOf(slice), 2);
  unsigned turns = rule.addFactor(shapeOf(stack).front(), FactorKind::Whole);
  rule.tensors[1].insert(rule.tensors[1].begin(), {turns});
  return {{slice, stack}, rule};
}

static void collectScanTies(ScanOp scan, std::vector<FactorGroup> &groups) {
  OperandRange yielded = scan.getYield()->getOperands();
  for (auto [init, carry, next, last] :
       llvm::zip(scan.getInits(), scan.getCarries(), yielded, scan.getResults()))
    groups.push_back({{init, carry, next, last}, FactorRule::elementwise(shapeOf(init), 4)});
  for (auto [slice, stack] : llvm::zip(scan.getSlices(), scan.getSliced()))
    groups.push_back(groupSliceWithStack(slice, stack));
  for (auto [slice, stack] : llvm::zip(yielded.drop_front(scan.getNumCarries()), scan.getStacks()))
    groups.push_back(groupSliceWithStack(slice, stack));
}

std::vector<FactorGroup> collectFactorGroups(func::FuncOp function) {
  std::vector<FactorGroup> groups;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto scan = dyn_cast<ScanOp>(op))
      collectScanTies(scan, groups);
    else if (std::optional<FactorRule> rule = getFactorRule(op))
      groups.push_back({getTensors(op), *rule});
  });
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    if (Value old = getUpdatedArgument(function, result.getOperandNumber()))
      groups.push_back({{old, result.get()}, FactorRule::elementwise(shapeOf(old), 2)});
  return groups;
}

} // namespace mw
