// An order in which a kernel visits some of its dimensions.
#pragma once

#include "codegen/cpu/emit/Tasks.h"

namespace mw::cpu {

/// Rows along `outer`, each cut into pieces along `inner`, which is the axis of the vectors.
struct Sweep {
  Axis outer, inner;
  int64_t pieceLength = 1;

  Sweep() = default;
  /// Over the dimensions from `begin` to `end`, in pieces of about `limit` points at most.
  /// `accesses` are the strides of all that the kernel reads and writes out of order.
  Sweep(ArrayRef<int64_t> domain, ArrayRef<ArrayRef<int64_t>> accesses, size_t begin, size_t end,
        int lanes, int64_t limit);

  int64_t pieces() const { return outer.size() * ceilDiv(inner.size(), pieceLength); }

  /// The piece's row, as a step from `base`, and its part of the row.
  std::pair<Point, Span> piece(const Point &base, Expr index) const;

  /// Roughly the cycles that `body` takes for each point, when its vectors lie along `inner`.
  double pointCost(Region &body, int lanes) const;
  int64_t pieceCost(Region &body, int lanes) const;
};

} // namespace mw::cpu
