// A concatenation in normal form.
#pragma once

#include "ir/TensorBuilder.h"
#include "ir/Types.h"

namespace mw {

/// Each input is padded to the whole, and a select picks among them.
inline Value concatenate(TensorBuilder &b, ValueRange inputs, size_t dim) {
  SmallVector<int64_t> shape(shapeOf(inputs.front())), offsets(shape.size());
  for (Value input : inputs.drop_front())
    shape[dim] += shapeOf(input)[dim];
  Value joined;
  for (Value input : inputs) {
    Value placed = b.pad(input, offsets, shape, 0);
    if (joined)
      placed =
          b.select(b.less(b.iota(shape, dim), static_cast<double>(offsets[dim])), joined, placed);
    joined = placed;
    offsets[dim] += shapeOf(input)[dim];
  }
  return joined;
}

} // namespace mw
