// mw.einsum.

#include "ir/Letters.h"
#include "ir/Pullback.h"
#include "ir/ops/Verification.h"

namespace mw {

LogicalResult EinsumOp::verify() {
  if (failed(verifySubscripts(*this, getSpec())))
    return failure();
  Subscripts subscripts = getSubscripts();
  for (char letter : subscripts.letters())
    if (getSpec().count(letter) == 1)
      return emitOpError("has '") << letter
                                  << (subscripts.result.contains(letter)
                                          ? "' in its result but in no operand"
                                          : "' in one operand only; sum over it with mw.reduce");
  if (elementOf(getLhs()) != elementOf(getRhs()) || !elementOf(getLhs()).isFloat() ||
      !elementOf(getResult()).isFloat())
    return emitOpError("needs operands of one float type, and a float result");
  return success();
}

FactorRule EinsumOp::getFactorRule() {
  return FactorRule::lettered(*this, getSubscripts(), FactorKind::Reduced);
}

/// Every letter stands in two of the tensors at least, so any two give the third.
void EinsumOp::differentiate(Pullback &pullback) {
  auto [lhs, rhs, result] = getSubscripts();
  TensorBuilder &b = pullback.b;
  Value dy = b.convert(pullback.cotangent(*this), elementOf(getLhs()));
  auto by = [&](Value operand, StringRef letters, Value other, StringRef otherLetters) {
    pullback.add(operand, [&] {
      return b.einsum(spell(result, otherLetters, letters), dy, pullback.primal(other),
                      pullback.cotangentElement(operand));
    });
  };
  // The weight's gradient, usually the second, can be sent while the other is computed.
  by(getRhs(), rhs, getLhs(), lhs);
  by(getLhs(), lhs, getRhs(), rhs);
}

} // namespace mw
