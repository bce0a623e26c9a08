#include "frontends/nn/Tokens.h"

namespace mw {

void findDocuments(TensorBuilder &b, Tokens &tokens) {
  ArrayRef<int64_t> shape = shapeOf(tokens.ids);
  Value positions =
      rankOf(tokens.positions) == 1 ? b.expand(tokens.positions, shape, {0}) : tokens.positions;
  tokens.starts = tokens.mask ? b.both(b.equal(positions, 0), tokens.mask)
                              : b.lessEqual(positions, b.pad(positions, {0, 1}, shape, 0));
  Value counted = b.convert(tokens.starts, b.getI32Type());
  tokens.documents = CumsumOp::create(b, counted.getType(), counted, 1);
}

Value lastToken(TensorBuilder &b, Value x) {
  int64_t length = shapeOf(x)[1];
  auto type = RankedTensorType::get({1}, b.getI64Type());
  return length == 1 ? x : b.take(x, 1, b.constant(type, static_cast<double>(length - 1)));
}

} // namespace mw
