// An order in which a map kernel visits some of its dimensions.
#pragma once

#include "codegen/cpu/emit/Tasks.h"

namespace mw::cpu {

/// Rows along `outer`, each cut into pieces along `inner`, which is the axis of the vectors.
struct Sweep {
  Axis outer, inner;
  int64_t pieceLength = 1;

  Sweep() = default;
  /// Over the dimensions from `begin` to `end`, in pieces of about `limit` points at most.
  Sweep(MapKernelOp op, size_t begin, size_t end, int lanes, int64_t limit);

  int64_t pieces() const { return outer.size() * ceilDiv(inner.size(), pieceLength); }

  /// The piece's row, as a step from `base`, and its part of the row.
  std::pair<Point, Span> piece(const Point &base, Expr index) const;

  /// Roughly the cycles that the body takes for each point, when its vectors lie along `inner`.
  double pointCost(MapKernelOp op, int lanes) const;
};

} // namespace mw::cpu
