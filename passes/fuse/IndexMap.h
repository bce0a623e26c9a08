// Which element of a tensor a kernel needs at each point of its domain.
#pragma once

#include "ir/Types.h"

namespace mw {

/// offset + strides . point
struct Affine {
  Shape strides;
  int64_t offset = 0;

  auto operator<=>(const Affine &) const = default;

  /// Adds `factor` times `other`.
  void addScaled(const Affine &other, int64_t factor);
  AccessAttr toAccess(MLIRContext *context) const {
    return AccessAttr::get(context, strides, offset);
  }
};

/// An index for each of a tensor's dimensions.
struct IndexMap {
  size_t domainRank;
  std::vector<Affine> indices;

  auto operator<=>(const IndexMap &) const = default;

  /// Dimension i of the tensor is dimension `dims[i]` of the domain.
  static IndexMap pick(size_t domainRank, ArrayRef<int64_t> dims);
  static IndexMap identity(size_t rank);

  Affine zero() const { return {Shape(domainRank), 0}; }
  /// The element's place in a row-major tensor of this shape.
  Affine flatten(ArrayRef<int64_t> shape) const;
};

/// Whether `op` only selects and rearranges its operand's elements, by affine indices. A reshape
/// does if it merges no dimensions.
bool isView(Operation *op);

/// The index into a view's operand, from that into its result.
IndexMap throughView(Operation *view, const IndexMap &map);

} // namespace mw
