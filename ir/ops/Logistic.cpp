// mw.logistic.

#include "ir/Pullback.h"

namespace mw {

void LogisticOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) {
    Value y = pullback.primal(*this);
    return b.mul(dy, b.mul(y, b.sub(b.constantLike(y, 1), y)));
  });
}

Value LogisticOp::decompose(TensorBuilder &b) {
  Value x = b.widen(getInput());
  Value divisor = b.add(b.apply<math::ExpOp>(b.negate(x)), 1);
  return b.convert(b.reciprocal(divisor), elementOf(*this));
}

} // namespace mw
