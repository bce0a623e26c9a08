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

  bool isWeight() const { return storedShape.has_value(); }
  bool isStacked() const { return isWeight() && name.find("{}") != std::string::npos; }
};

} // namespace mw
