#include "passes/partition/Sorting.h"

namespace mw {

Value argsort(TensorBuilder &b, Value keys, size_t dim, int64_t count) {
  size_t last = rankOf(keys) - 1;
  Value rows = b.swapDims(keys, dim, last);
  Shape shape = shapeOf(rows).vec();
  shape.back() = count;
  Value positions =
      SortKernelOp::create(b, RankedTensorType::get(shape, b.getI64Type()), rows)->getResult(0);
  return b.swapDims(positions, dim, last);
}

Value countKeysBelow(TensorBuilder &b, Value keys, int64_t count) {
  Shape pairs{count, shapeOf(keys).front()};
  Value isBelow = b.less(b.broadcast(keys, pairs, 1), b.convert(b.iota(pairs, 0), elementOf(keys)));
  return b.convert(b.reduce(Reduction::Sum, b.convert(isBelow, b.getI32Type()), 1), b.getI64Type());
}

} // namespace mw
