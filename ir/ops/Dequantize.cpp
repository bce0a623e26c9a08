// mw.dequantize.

#include "ir/TensorBuilder.h"

namespace mw {

LogicalResult DequantizeOp::verify() {
  ArrayRef<int64_t> codes = shapeOf(getCodes());
  if (!elementOf(getCodes()).isInteger(8) || codes.empty())
    return emitOpError("needs codes of i8, with a dimension for the bytes of a group");
  if (Type scale = elementOf(getScales());
      shapeOf(getScales()) != codes.drop_back() || !(scale.isFloat() || scale.isInteger(8)))
    return emitOpError("needs a scale for each group, which is a float or an i8");
  Shape expected = codes.vec();
  expected.insert(expected.end() - 1, codesInByte(getCodeType()));
  if (shapeOf(*this) != ArrayRef(expected) || !elementOf(*this).isFloat())
    return emitOpError("needs a result of floats, of shape ") << formatShape(expected);
  return success();
}

FactorRule DequantizeOp::getFactorRule() {
  FactorRule rule;
  unsigned groups = rankOf(getScales());
  for (auto [dim, size] : llvm::enumerate(shapeOf(*this)))
    rule.addFactor(size, dim < groups ? FactorKind::Parallel : FactorKind::Whole);
  auto all = llvm::to_vector(llvm::seq(groups + 2)), ofCodes = all;
  ofCodes.erase(ofCodes.begin() + groups);
  rule.addTensor(ofCodes);
  rule.addTensor(ArrayRef(all).take_front(groups));
  rule.addTensor(all);
  return rule;
}

/// A float without infinities, as a whole multiple of its least subnormal value. `code` is the
/// sign-extended code.
static Value minifloatInUnits(TensorBuilder &b, Value code, int exponentBits, int fractionBits) {
  auto number = [&](int value) { return b.constantLike(code, value); };
  Value magnitude = b.apply<arith::AndIOp>(code, number((1 << (exponentBits + fractionBits)) - 1));
  Value shift =
      b.max(b.add(b.apply<arith::ShRUIOp>(magnitude, number(fractionBits)), -1), number(0));
  Value significand = b.sub(magnitude, b.apply<arith::ShLIOp>(shift, number(fractionBits)));
  Value units = b.apply<arith::ShLIOp>(significand, shift);
  return b.select(b.less(code, 0), b.sub(number(0), units), units);
}

Value DequantizeOp::widen(TensorBuilder &b, Value byte, Value place, Value scale) {
  Type word = b.getI32Type(), real = getAccumulatorType(elementOf(*this));
  Value code = b.convert(byte, word);
  if (codesInByte(getCodeType()) == 2) {
    Value top = b.constantLike(code, 28);
    code = b.apply<arith::ShLIOp>(code, b.sub(top, b.mul(b.convert(place, word), 4)));
    code = b.apply<arith::ShRSIOp>(code, top);
  }
  if (!elementOf(scale).isFloat()) {
    Value field = b.apply<arith::AndIOp>(b.convert(scale, word), b.constantLike(code, 0xFF));
    scale = arith::BitcastOp::create(b, b.convert(field, b.getF32Type()).getType(),
                                     b.apply<arith::ShLIOp>(field, b.constantLike(field, 23)));
  }
  scale = b.convert(scale, real);
  if (getCodeType() == CodeType::E4M3)
    return b.mul(b.convert(minifloatInUnits(b, code, 4, 3), real), b.mul(scale, 0x1p-9));
  if (getCodeType() == CodeType::E2M1)
    return b.mul(b.convert(minifloatInUnits(b, code, 2, 1), real), b.mul(scale, 0.5));
  return b.mul(b.convert(code, real), scale);
}

Value DequantizeOp::expand(TensorBuilder &b) {
  ArrayRef<int64_t> shape = shapeOf(*this);
  int64_t places = std::ssize(shape) - 2;
  return b.convert(widen(b, b.expand(getCodes(), shape, places), b.iota(shape, places),
                         b.expand(getScales(), shape, {places, places + 1})),
                   elementOf(*this));
}

} // namespace mw
