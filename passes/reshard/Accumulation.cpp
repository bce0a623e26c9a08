#include "passes/reshard/Accumulation.h"

#include "passes/reshard/OpLayout.h"

namespace mw {

bool isZeros(Value value) { return matchPattern(value, m_AnyZeroFloat()); }

bool isAccumulator(Value value) {
  auto carry = dyn_cast<BlockArgument>(value);
  auto scan = carry ? dyn_cast<ScanOp>(carry.getOwner()->getParentOp()) : nullptr;
  if (!scan || carry.getArgNumber() >= scan.getNumCarries() || !carry.hasOneUse())
    return false;
  auto sum = scan.getYield()->getOperand(carry.getArgNumber()).getDefiningOp<arith::AddFOp>();
  return sum == *carry.user_begin() && sum->hasOneUse() &&
         isZeros(scan.getInits()[carry.getArgNumber()]);
}

bool isAccumulated(Value value) {
  while (value.hasOneUse()) {
    OpOperand &use = *value.use_begin();
    Operation *user = use.getOwner();
    auto scan = dyn_cast<ScanOp>(user->getParentOp());
    if (scan && user == scan.getYield()) {
      if (use.getOperandNumber() < scan.getNumCarries())
        return isAccumulator(scan.getCarries()[use.getOperandNumber()]);
      value = scan.getResult(use.getOperandNumber());
    } else if (isLinear(user)) {
      value = user->getResult(0);
    } else {
      return false;
    }
  }
  return false;
}

} // namespace mw
