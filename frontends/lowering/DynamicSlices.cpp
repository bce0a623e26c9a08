#include "frontends/lowering/DynamicSlices.h"

#include "mlir/IR/Matchers.h"

namespace mw {

/// A start that is at most `last`, if it is a constant.
static std::optional<int64_t> knownStart(Value start, int64_t last) {
  APInt value;
  if (last == 0)
    return 0;
  if (matchPattern(start, m_ConstantInt(&value)))
    return std::clamp<int64_t>(value.getSExtValue(), 0, last);
  return std::nullopt;
}

static Value repeatedStart(TensorBuilder &b, Value start, int64_t last, int64_t count) {
  return b.broadcast(b.clamp(b.convert(start, b.getI64Type()), 0, double(last)), count, {});
}

Value dynamicSlice(TensorBuilder &b, Value input, ValueRange starts, ArrayRef<int64_t> shape) {
  for (auto [dim, start, size] : llvm::enumerate(starts, shape)) {
    int64_t last = shapeOf(input)[dim] - size;
    if (std::optional<int64_t> known = knownStart(start, last))
      input = b.sliceAlong(input, dim, *known, size);
    else
      input = b.take(input, dim, b.add(repeatedStart(b, start, last, size), b.iota(size, 0)));
  }
  return input;
}

/// Stretches the update to the input's shape one dimension at a time, and then chooses.
Value dynamicUpdateSlice(TensorBuilder &b, Value input, Value update, ValueRange starts) {
  ArrayRef<int64_t> shape = shapeOf(input);
  SmallVector<int64_t> allDims = allDimsOf(input);
  Value inside;
  for (auto [dim, start, whole] : llvm::enumerate(starts, shape)) {
    SmallVector<int64_t> offsets(shape.size()), box(shapeOf(update));
    int64_t size = std::exchange(box[dim], whole), last = whole - size;
    if (last == 0)
      continue;
    Value source = b.sub(b.iota(whole, 0), repeatedStart(b, start, last, whole));
    Value covered = b.equal(source, b.clamp(source, 0, double(size - 1)));
    inside = b.both(inside, b.broadcast(covered, shape, int64_t(dim)));
    if (size == 1) {
      update = b.broadcast(update, box, allDims);
    } else if (std::optional<int64_t> known = knownStart(start, last)) {
      offsets[dim] = *known;
      update = b.pad(update, offsets, box, 0);
    } else {
      update = b.take(update, dim, source);
    }
  }
  return inside ? b.select(inside, update, input) : update;
}

} // namespace mw
