#include "frontends/nn/Tokens.h"

namespace mw {

Value numberDocuments(TensorBuilder &b, const Tokens &tokens) {
  ArrayRef<int64_t> shape = shapeOf(tokens.ids);
  Value positions =
      rankOf(tokens.positions) == 1 ? b.expand(tokens.positions, shape, {0}) : tokens.positions;
  Value starts = tokens.mask ? b.both(b.equal(positions, 0), tokens.mask)
                             : b.lessEqual(positions, b.pad(positions, {0, 1}, shape, 0));
  Value counted = b.convert(starts, b.getI32Type());
  return CumsumOp::create(b, counted.getType(), counted, 1);
}

} // namespace mw
