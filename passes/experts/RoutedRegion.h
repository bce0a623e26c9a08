// Finds the ops that can run on the device of each row's expert: an expert's MLP, or its backward
// pass. Rows then travel there once, and back once.
#pragma once

#include "ir/Ops.h"

#include "llvm/ADT/MapVector.h"

namespace mw {

/// A tensor whose first `rowDims` dimensions are the first of the rows. One that lacks some, as a
/// token's activations lack its choice of expert, stands for several rows: an input is the same for
/// them, and a result is their sum.
struct RowTensor {
  Value value;
  size_t rowDims;

  bool operator==(const RowTensor &) const = default;
};

/// Grouped matmuls of one block with the same groups, and the work on single rows between them.
struct RoutedRegion {
  /// Grows the region from its first op.
  explicit RoutedRegion(GroupedMatmulOp first);

  /// Each row's expert.
  Value groups;
  /// The dimension that counts the rows once they have travelled. The other row dimensions are
  /// then 1.
  size_t countingDim;

  /// In the order of their block, each with the row dimensions of its result. A result with none is
  /// a sum over each expert's rows.
  llvm::MapVector<Operation *, size_t> ops;
  /// The other ops that use the region's results, and stand before its last op.
  SmallVector<Operation *> dependents;

  bool contains(Value value) const { return ops.contains(value.getDefiningOp()); }
  /// How many row dimensions an operand of one of the ops has.
  size_t rowDimsOf(OpOperand &use) const;
  /// The results that other ops use.
  SmallVector<RowTensor> results() const;

private:
  std::optional<size_t> rowDimsIfJoined(Operation *op) const;
  bool worksOnSingleRows(Operation *op) const;
  void dropTrailingOps();
  void findDependents();
};

} // namespace mw
