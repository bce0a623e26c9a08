#include "frontends/lowering/CustomGradient.h"

namespace mw {

Value withGradient(TensorBuilder &b, Value y, Value x, function_ref<Value(Value)> backward) {
  auto op = CustomGradientOp::create(b, y.getType(), y, x);
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&op.getBackward(), {}, y.getType(), b.getLoc());
  YieldOp::create(b, backward(body->getArgument(0)));
  return op.getResult(0);
}

} // namespace mw
