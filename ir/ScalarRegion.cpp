#include "ir/ScalarRegion.h"

#include "ir/Types.h"

namespace mw {

static bool isScalarOp(Operation &op) {
  return isa<LoadOp, IndexOp, PositionOp>(op) ||
         ((isa_and_present<arith::ArithDialect, math::MathDialect>(op.getDialect()) ||
           op.hasTrait<OpTrait::Elementwise>()) &&
          op.getNumResults() == 1 && isSupportedScalar(op.getResult(0).getType()));
}

LogicalResult verifyScalarRegion(Region &region, StringRef name, TypeRange arguments,
                                 TypeRange results) {
  if (region.empty())
    return success();
  Block &block = region.front();
  if (!llvm::equal(block.getArgumentTypes(), arguments))
    return region.getParentOp()->emitOpError("needs its ")
           << name << " region to take (" << arguments << ")";
  for (Operation &op : block.without_terminator())
    if (!isScalarOp(op))
      return op.emitOpError("cannot stand in a ")
             << name << " region, which holds scalar arith and math ops";
  if (!isa<YieldOp>(block.back()) || !llvm::equal(block.back().getOperandTypes(), results))
    return block.back().emitError("the ")
           << name << " region must end with an mw.yield of (" << results << ")";
  return success();
}

} // namespace mw
