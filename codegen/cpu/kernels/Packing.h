// Copies blocks of strided tensors into the dense layouts that register tiles read.
#pragma once

#include "codegen/cpu/emit/Tasks.h"

namespace mw::cpu {

constexpr int64_t kCacheLine = 64;

/// Packing fetches the source this many rows ahead, which no processor does across pages.
constexpr int64_t kRowsFetchedAhead = 16;

/// Rows of accumulator-typed elements in a workspace. `pitch` is a whole number of vectors.
struct Panel {
  Pointer data;
  int64_t pitch;

  Pointer at(Expr row, Expr column = 0) const { return data + (row * pitch + column); }
  Panel from(Expr row, Expr column = 0) const { return {at(row, column), pitch}; }
  int lanes() const;
};

/// An odd number of vectors, which spreads a panel's rows over all sets of the cache.
inline int64_t spreadingPitch(int64_t columns, int64_t lanes) {
  return (ceilDiv(columns, lanes) | 1) * lanes;
}

/// Copies the block of `source` that `rows` and `columns` span, seen from `base`, times `factor`,
/// to the start of `panel`. Both are rounded up to whole vectors there, and what that adds holds
/// anything.
void pack(const TensorView &source, const Point &base, const Span &rows, const Span &columns,
          const Panel &panel, Expr factor = 1);

/// Likewise for bf16, but each row of `panel` takes a pair of rows (Elements.h). An odd last row is
/// paired with itself.
void packPairsOfRows(const TensorView &source, const Point &base, const Span &rows,
                     const Span &columns, const Panel &panel);

/// Sets `count` elements, rounded up to whole vectors.
void fill(Pointer target, Expr count, Expr value);

} // namespace mw::cpu
