#include "frontends/lowering/FloatBits.h"

#include "frontends/lowering/CustomGradient.h"

namespace mw {

Value bitcast(TensorBuilder &b, Value tensor, Type element) {
  return elementOf(tensor) == element
             ? tensor
             : b.apply<arith::BitcastOp>(typeOf(tensor).clone(element), tensor);
}

Value bitsOf(TensorBuilder &b, Value tensor) {
  return bitcast(b, tensor, b.getIntegerType(bitWidthOf(tensor)));
}

Value totalOrder(TensorBuilder &b, Value floats) {
  Value bits = bitsOf(b, floats);
  Value flipped = b.apply<arith::XOrIOp>(bits, b.identity(bits.getType(), Combiner::Min));
  return b.select(b.less(bits, 0), flipped, bits);
}

Value canonicalizeFloats(TensorBuilder &b, Value floats) {
  Value unsignedZeros = b.select(b.equal(floats, 0), b.constantLike(floats, 0), floats);
  return b.select(b.equal(floats, floats), unsignedZeros, NAN);
}

/// Clears the lowest bits, after adding just under a half of the last bit that stays, or a whole
/// half if that bit is set. A carry goes into the exponent, as it should.
static Value roundMantissa(TensorBuilder &b, Value floats, int droppedBits) {
  Value bits = bitsOf(b, floats), shift = b.constantLike(bits, droppedBits);
  Value isOdd =
      b.apply<arith::AndIOp>(b.apply<arith::ShRUIOp>(bits, shift), b.constantLike(bits, 1));
  bits = b.add(b.add(bits, isOdd), std::ldexp(1, droppedBits - 1) - 1);
  return bitcast(b, b.apply<arith::ShLIOp>(b.apply<arith::ShRUIOp>(bits, shift), shift),
                 elementOf(floats));
}

static Value limitExponent(TensorBuilder &b, Value floats, int exponentBits) {
  int bias = (1 << (exponentBits - 1)) - 1;
  Value size = b.apply<math::AbsFOp>(floats);
  size = b.select(b.less(size, std::ldexp(1, 1 - bias)), b.constantLike(size, 0), size);
  size = b.select(b.less(size, std::ldexp(1, bias + 1)), size, HUGE_VAL);
  return b.apply<math::CopySignOp>(size, floats);
}

Value reducePrecision(TensorBuilder &b, Value floats, int64_t exponentBits, int64_t mantissaBits) {
  int64_t ownMantissaBits = cast<FloatType>(elementOf(floats)).getFPMantissaWidth() - 1;
  int64_t ownExponentBits = bitWidthOf(floats) - 1 - ownMantissaBits;
  if (exponentBits >= ownExponentBits && mantissaBits >= ownMantissaBits)
    return floats;
  auto round = [&](Value x) {
    Value y = x;
    if (mantissaBits < ownMantissaBits)
      y = roundMantissa(b, y, static_cast<int>(ownMantissaBits - mantissaBits));
    if (exponentBits < ownExponentBits)
      y = limitExponent(b, y, static_cast<int>(exponentBits));
    return b.select(b.equal(x, x), y, x);
  };
  return withGradient(b, round(floats), floats, round);
}

} // namespace mw
