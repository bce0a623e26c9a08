// The program as propagation sees it: sets of tensors that share factors.
#pragma once

#include "ir/Ops.h"

#include "llvm/ADT/EquivalenceClasses.h"

namespace mw {

/// An op's operands and results, or the values on one data-flow edge.
struct FactorGroup {
  SmallVector<Value> tensors;
  FactorRule rule;

  /// Whether it sums or looks up along a factor, as opposed to only passing data on.
  bool contracts() const;
};

/// In program order.
std::vector<FactorGroup> collectFactorGroups(func::FuncOp function);

/// One dimension of one tensor.
using TensorDim = std::pair<Value, size_t>;
using DimClasses = llvm::EquivalenceClasses<TensorDim>;

/// What a dimension that is a product of several factors counts as.
enum class Products : uint8_t { Apart, AsMajorFactor };

/// Joins the dimensions that are one and the same factor somewhere.
DimClasses connectDims(func::FuncOp function, Products products);

} // namespace mw
