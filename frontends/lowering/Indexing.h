// Reading and writing a tensor at places that are only known when the program runs.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// Which element of a table each *entry* stands for: along every dimension of the table, a start
/// that is looked up, plus the entry's own index along one of its dimensions.
///
/// Rows of a [96, 32] table, as entries [2, 64, 32], are `{{{ids}, {{}, 2}}, {0, 1}}`. A batch
/// dimension has no start, and runs along a dimension that is also among `startDims`.
struct Lookup {
  struct Dim {
    /// Signed integers, of one shape for all dimensions. Null stands for 0.
    Value start;
    std::optional<int64_t> along;
  };
  SmallVector<Dim> dims;
  /// The dimensions of the entries that those of the starts are.
  SmallVector<int64_t> startDims;
};

/// The entries, which have this shape. A start is clamped so that its window lies in the table.
Value gather(TensorBuilder &b, Value table, const Lookup &lookup, ArrayRef<int64_t> shape);

/// The table with the entries combined into it, or without a reduction written over it, in which
/// case the last in row-major order wins. A window that does not lie in the table is dropped.
Value scatter(TensorBuilder &b, Value table, const Lookup &lookup, Value entries,
              std::optional<Reduction> reduction);

/// These two take an integer tensor of rank 0 for each dimension, and clamp it so that the box
/// fits.
Value dynamicSlice(TensorBuilder &b, Value input, ValueRange starts, ArrayRef<int64_t> shape);
Value dynamicUpdateSlice(TensorBuilder &b, Value input, Value update, ValueRange starts);

} // namespace mw
