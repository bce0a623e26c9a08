// The ops that move elements along a dimension.

#include "ir/Pullback.h"
#include "ir/ops/Verification.h"

namespace mw {

/// What a slice and a pad have in common.
static LogicalResult verifyWindow(Operation *op, ArrayRef<int64_t> offsets) {
  if (rankOf(op->getOperand(0)) != rankOf(op->getResult(0)))
    return op->emitOpError("must keep the number of dimensions");
  return success(succeeded(verifyOneForEachDim(op, offsets)) && succeeded(verifyElementsKept(op)));
}

/// The dimensions along which a slice or a pad moves or resizes its input.
static FactorRule windowRule(Operation *op, ArrayRef<int64_t> offsets) {
  SmallVector<int64_t> dims;
  for (auto [dim, offset] : llvm::enumerate(offsets))
    if (offset != 0 || shapeOf(op->getOperand(0))[dim] != shapeOf(op->getResult(0))[dim])
      dims.push_back(static_cast<int64_t>(dim));
  return FactorRule::matching(op, dims, FactorKind::Windowed);
}

//===------------------------------------------------------------------------------------------===//
// mw.slice
//===------------------------------------------------------------------------------------------===//

LogicalResult SliceOp::verify() {
  if (failed(verifyWindow(*this, getOffsets())))
    return failure();
  for (auto [dim, offset, size, whole] :
       llvm::enumerate(getOffsets(), shapeOf(getResult()), shapeOf(getInput())))
    if (offset < 0 || offset > whole - size)
      return emitOpError("takes ") << size << " elements from " << offset << " on, but dimension "
                                   << dim << " has " << whole;
  return success();
}

FactorRule SliceOp::getFactorRule() { return windowRule(*this, getOffsets()); }

IndexMap SliceOp::indexOperand(const IndexMap &result) {
  IndexMap operand = result;
  for (auto [index, offset] : llvm::zip(operand.indices, getOffsets()))
    index.offset += offset;
  return operand;
}

void SliceOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) {
    return b.pad(dy, getOffsets(), shapeOf(getInput()), 0);
  });
}

//===------------------------------------------------------------------------------------------===//
// mw.pad
//===------------------------------------------------------------------------------------------===//

LogicalResult PadOp::verify() {
  if (!isa<IntegerAttr, FloatAttr>(getFill()) || getFill().getType() != elementOf(getInput()))
    return emitOpError("needs a fill of type ") << elementOf(getInput());
  if (failed(verifyWindow(*this, getOffsets())))
    return failure();
  for (auto [dim, offset, inner, outer] :
       llvm::enumerate(getOffsets(), shapeOf(getInput()), shapeOf(getResult())))
    if (offset < -inner || offset > outer)
      return emitOpError("puts its input far outside dimension ") << dim << " of the result";
  return success();
}

FactorRule PadOp::getFactorRule() { return windowRule(*this, getOffsets()); }

bool PadOp::isLinear() { return matchPattern(getFill(), m_AnyZeroFloat()); }

void PadOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) {
    return b.pad(dy, llvm::map_to_vector(getOffsets(), std::negate()), shapeOf(getInput()), 0);
  });
}

//===------------------------------------------------------------------------------------------===//
// mw.roll
//===------------------------------------------------------------------------------------------===//

LogicalResult RollOp::verify() {
  if (failed(verifyDims(*this, getDimAttr().getInt(), rankOf(getInput()))))
    return failure();
  if (int64_t size = shapeOf(getInput())[getDim()]; std::cmp_greater_equal(getDistance(), size))
    return emitOpError("needs a distance from 0 to ") << size - 1;
  return success();
}

FactorRule RollOp::getFactorRule() {
  return FactorRule::matching(*this, getDimAttr().getInt(), FactorKind::Windowed);
}

void RollOp::differentiate(Pullback &pullback) {
  int64_t size = shapeOf(getInput())[getDim()];
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) -> Value {
    return create(b, dy, getDim(), (size - getDistance()) % size);
  });
}

//===------------------------------------------------------------------------------------------===//
// mw.concat
//===------------------------------------------------------------------------------------------===//

LogicalResult ConcatOp::verify() {
  if (getInputs().empty())
    return emitOpError("needs an input");
  RankedTensorType first = typeOf(getInputs().front());
  if (failed(verifyDims(*this, getDimAttr().getInt(), first.getRank())))
    return failure();
  SmallVector<int64_t> shape(first.getShape());
  int64_t total = 0;
  for (Value input : getInputs()) {
    if (rankOf(input) == shape.size())
      shape[getDim()] = shapeOf(input)[getDim()];
    if (shapeOf(input) != ArrayRef(shape) || elementOf(input) != first.getElementType())
      return emitOpError("cannot join ")
             << first << " and " << input.getType() << " along dimension " << getDim();
    total += shape[getDim()];
  }
  shape[getDim()] = total;
  return verifyResult(*this, shape);
}

FactorRule ConcatOp::getFactorRule() {
  return FactorRule::matching(*this, getDimAttr().getInt(), FactorKind::Windowed);
}

Value ConcatOp::decompose(TensorBuilder &b) { return b.join(getInputs(), getDim()); }

} // namespace mw
