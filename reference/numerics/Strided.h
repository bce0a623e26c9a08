// Walks over the elements of two tensors together.
#pragma once

#include "support/Shape.h"

namespace mw::reference {

using Dims = std::span<const int64_t>;

/// Puts the point (i, j, ...) of a box at element `offset + i strides[0] + j strides[1] + ...`.
struct Strided {
  Shape strides;
  int64_t offset = 0;

  static Strided dense(Dims shape) { return {rowMajorStrides(shape)}; }

  /// The box that begins at `corner` of a dense tensor.
  static Strided box(Dims shape, Dims corner) {
    Strided layout = dense(shape);
    for (size_t dim = 0; dim < corner.size(); ++dim)
      layout.offset += corner[dim] * layout.strides[dim];
    return layout;
  }
};

/// Calls `visit(i, j)` at each point of `shape`, in row-major order, with its place in each layout.
template <typename Visit>
void forEachPoint(Dims shape, const Strided &first, const Strided &second, Visit visit) {
  if (shape.empty())
    return visit(first.offset, second.offset);
  auto walk = [&](auto &self, size_t dim, int64_t i, int64_t j) -> void {
    int64_t size = shape[dim], iStep = first.strides[dim], jStep = second.strides[dim];
    if (dim + 1 == shape.size()) {
      for (int64_t at = 0; at < size; ++at)
        visit(i + at * iStep, j + at * jStep);
      return;
    }
    for (int64_t at = 0; at < size; ++at)
      self(self, dim + 1, i + at * iStep, j + at * jStep);
  };
  walk(walk, 0, first.offset, second.offset);
}

} // namespace mw::reference
