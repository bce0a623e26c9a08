// What a program expects of an argument, or promises of a result.
#pragma once

#include "support/DType.h"
#include "support/Shape.h"

namespace mw {

struct TensorSpec {
  /// The values that an integer input may hold: `low` up to but not including `high`.
  struct Range {
    int64_t low, high;
    std::optional<int64_t> except; ///< Also allowed, as -100 is among labels.
  };

  /// The name in the tensor file. A weight whose name holds "{}" is *stacked*: each index of its
  /// first dimension is one tensor of the checkpoint, with the index in place of the braces.
  std::string name;
  DType dtype = DType::F32;
  Shape shape;

  /// Present for a weight: its shape in the checkpoint (of one slice, if stacked). The elements are
  /// in the same order there.
  std::optional<Shape> storedShape;
  std::optional<Range> range;
  /// Present if the source program's type is unsigned. `dtype` is then the signed type of twice the
  /// width or, for u64, the i64 with the same bits.
  std::optional<DType> unsignedType;

  /// The type in the source program, which Python returns.
  DType sourceType() const { return unsignedType.value_or(dtype); }
  /// The type in files and in the C library. It has the bytes of `dtype`.
  DType fileType() const { return unsignedType == DType::U64 ? DType::U64 : dtype; }

  bool isWeight() const { return storedShape.has_value(); }
};

} // namespace mw
