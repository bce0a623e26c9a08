// Which element of a tensor a kernel needs at each point of its domain.
#pragma once

#include "ir/FactorRule.h"

namespace mw {

class AccessAttr;

/// offset + strides . point
struct Affine {
  Shape strides;
  int64_t offset = 0;

  auto operator<=>(const Affine &) const = default;

  /// Adds `factor` times `other`.
  void addScaled(const Affine &other, int64_t factor);
  AccessAttr toAccess(mlir::MLIRContext *context) const;
};

/// An index for each of a tensor's dimensions.
struct IndexMap {
  size_t domainRank;
  std::vector<Affine> indices;

  auto operator<=>(const IndexMap &) const = default;

  /// Dimension i of the tensor is dimension `dims[i]` of the domain.
  static IndexMap pick(size_t domainRank, llvm::ArrayRef<int64_t> dims);
  static IndexMap identity(size_t rank);

  Affine zero() const { return {Shape(domainRank), 0}; }
  /// The element's place in a row-major tensor of this shape.
  Affine flatten(llvm::ArrayRef<int64_t> shape) const;
};

/// The index into an op's first operand, from that into its result, each of whose dimensions is one
/// factor at most.
IndexMap indexByFactors(const FactorRule &rule, const IndexMap &result);

} // namespace mw
