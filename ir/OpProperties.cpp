#include "ir/OpProperties.h"

namespace mw {

bool isElementwise(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect, MWDialect>(op->getDialect()) &&
         op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() == 1 &&
         isa<RankedTensorType>(op->getResult(0).getType());
}

bool isGenerated(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<SplatElementsAttr>(constant.getValue());
  return isa<IotaOp>(op);
}

bool isPointwise(Operation *op) {
  return isElementwise(op) || isGenerated(op) || op->hasTrait<trait::Pointwise>();
}

bool isView(Operation *op) {
  auto view = dyn_cast<ViewOpInterface>(op);
  return view && view.isView();
}

bool isRearrangement(Operation *op) { return op && op->hasTrait<trait::Rearranges>(); }

bool isCheap(Operation *op) {
  return isElementwise(op) || isRearrangement(op) || isa<arith::ConstantOp>(op) ||
         op->hasTrait<trait::Cheap>() || op->hasTrait<trait::ForwardsOperands>();
}

bool isLinear(Operation *op) {
  auto linear = dyn_cast<LinearOpInterface>(op);
  return linear ? linear.isLinear() : isa<arith::AddFOp, arith::SubFOp, arith::NegFOp>(op);
}

Value getForwardedValue(Value result) {
  Operation *op = result.getDefiningOp();
  if (!op || !op->hasTrait<trait::ForwardsOperands>())
    return {};
  return op->getOperand(cast<OpResult>(result).getResultNumber());
}

} // namespace mw
