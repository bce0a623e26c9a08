#include "passes/propagate/Ties.h"

#include "ir/State.h"
#include "ir/Types.h"

namespace mw {

bool Tie::contracts() const {
  return llvm::any_of(rule.factors, [](const Factor &factor) {
    return factor.kind == FactorKind::Reduced || factor.kind == FactorKind::Indexed;
  });
}

static Tie tieSliceToStack(Value slice, Value stack) {
  FactorRule rule = FactorRule::elementwise(shapeOf(slice), 2);
  unsigned turns = rule.addFactor(shapeOf(stack).front(), FactorKind::Whole);
  rule.tensors[1].insert(rule.tensors[1].begin(), {turns});
  return {{slice, stack}, rule};
}

static void collectScanTies(ScanOp scan, std::vector<Tie> &ties) {
  OperandRange yielded = scan.getYield()->getOperands();
  for (auto [init, carry, next, last] :
       llvm::zip(scan.getInits(), scan.getCarries(), yielded, scan.getResults()))
    ties.push_back({{init, carry, next, last}, FactorRule::elementwise(shapeOf(init), 4)});
  for (auto [slice, stack] : llvm::zip(scan.getSlices(), scan.getSliced()))
    ties.push_back(tieSliceToStack(slice, stack));
  for (auto [slice, stack] : llvm::zip(yielded.drop_front(scan.getNumCarries()), scan.getStacks()))
    ties.push_back(tieSliceToStack(slice, stack));
}

std::vector<Tie> collectTies(func::FuncOp function) {
  std::vector<Tie> ties;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto scan = dyn_cast<ScanOp>(op))
      collectScanTies(scan, ties);
    else if (std::optional<FactorRule> rule = getFactorRule(op))
      ties.push_back({getTensors(op), *rule});
  });
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    if (Value old = getUpdatedArgument(function, result.getOperandNumber()))
      ties.push_back({{old, result.get()}, FactorRule::elementwise(shapeOf(old), 2)});
  return ties;
}

} // namespace mw
