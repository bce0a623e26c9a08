// mw.softplus.

#include "ir/Pullback.h"

namespace mw {

void SoftplusOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) {
    return b.mul(dy, b.apply<LogisticOp>(pullback.primal(getInput())));
  });
}

Value SoftplusOp::decompose(TensorBuilder &b) {
  Value x = b.widen(getInput());
  Value decay = b.apply<math::ExpOp>(b.negate(b.apply<math::AbsFOp>(x)));
  return b.convert(b.add(b.max(x, b.constantLike(x, 0)), b.apply<math::Log1pOp>(decay)),
                   elementOf(*this));
}

} // namespace mw
