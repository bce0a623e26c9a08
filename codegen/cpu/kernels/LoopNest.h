// The loop nest in which a kernel visits some of its dimensions.
#pragma once

#include "codegen/cpu/emit/Tasks.h"

namespace mw::cpu {

/// A loop over rows along `outer`, each divided into chunks along the vectorised axis `inner`.
struct LoopNest {
  LoopAxis outer, inner;
  int64_t chunkLength = 1;

  LoopNest() = default;
  /// Over the dimensions from `begin` to `end`, in chunks of about `limit` points at most.
  /// `accesses` are the strides of all that the kernel reads and writes out of order.
  LoopNest(ArrayRef<int64_t> domain, ArrayRef<ArrayRef<int64_t>> accesses, size_t begin, size_t end,
           int lanes, int64_t limit);

  int64_t chunks() const { return outer.size() * ceilDiv(inner.size(), chunkLength); }

  /// The chunk's row, as a step from `base`, and its part of the row.
  std::pair<Point, Span> chunk(const Point &base, Expr index) const;

  /// Roughly the cycles that `body` takes for each point, when its vectors run along `inner`.
  double pointCost(Region &body, int lanes) const;
  int64_t chunkCost(Region &body, int lanes) const;
};

} // namespace mw::cpu
