// Reading and writing a tensor at positions that the program computes.
#pragma once

#include "frontends/lowering/Reductions.h"

namespace mw {

/// Which element of a table each *entry* stands for: along every dimension of the table, a start
/// that is looked up, plus the entry's own index along one of its dimensions.
///
/// Rows of a [96, 32] table, as entries [2, 64, 32], are `{{{ids}, {{}, 2}}, {0, 1}}`. A batch
/// dimension has no start, and runs along a dimension that is also among `startDims`.
struct Lookup {
  struct Coordinate {
    /// Signed integers, of one shape for all dimensions. Null stands for 0.
    Value start;
    std::optional<int64_t> along;
  };
  SmallVector<Coordinate> dims;
  /// For each dimension of the starts, the dimension of the entries that it corresponds to.
  SmallVector<int64_t> startDims;
};

/// The entries, which have this shape. A start is clamped so that its window is within the table.
Value gather(TensorBuilder &b, Value table, const Lookup &lookup, ArrayRef<int64_t> shape);

/// The table with the entries combined into it, or without a reduction written over it, in which
/// case the last in row-major order wins. A window that is not within the table is dropped.
Value scatter(TensorBuilder &b, Value table, const Lookup &lookup, Value entries,
              std::optional<Reduction> reduction);

/// The same for several tables of one shape, and any function of an element and an entry. Entries
/// for one element are applied in row-major order. That takes an `mw.while`, with an iteration for
/// each repetition of an index, unless the indices are known to be unique.
SmallVector<Value> scatterInOrder(TensorBuilder &b, ValueRange tables, const Lookup &lookup,
                                  ValueRange entries, ElementwiseCombiner combine, bool areUnique);

} // namespace mw
