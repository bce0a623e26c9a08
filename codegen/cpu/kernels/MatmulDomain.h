// What all ways of running a matmul kernel share: the roles of its dimensions, and its epilogue.
#pragma once

#include "codegen/cpu/kernels/Packing.h"

namespace mw::cpu {

class MatmulDomain {
public:
  /// The columns are the dimensions that the result has innermost, and `right` is their operand.
  explicit MatmulDomain(MatmulKernelOp op);

  struct Operand {
    Value tensor;
    AccessAttr access;
    std::optional<size_t> pairedDim;
    /// Null unless the tensor holds narrow codes.
    Region *widening = nullptr;

    TensorView unpaired(const Task &task) const;
    TensorView in(const Task &task) const {
      return pairedDim ? unpaired(task).pairedAlong(*pairedDim) : unpaired(task);
    }
    int64_t elementBytes() const;
  };

  /// Some rows of one batch or one group, and all that their sums run over.
  struct RowBlock {
    Point batch;
    Span rows, depth;
    /// False for rows without a group, for a group without rows, and for a block that is not there.
    Expr hasTerms;
  };

  /// Over all batches. If the rows are grouped, it is an upper bound.
  int64_t countRowBlocks(int64_t height) const;
  RowBlock rowBlock(const Task &task, Expr index, int64_t height) const;
  /// The rows that share the right operand. If they are grouped, that is a generous guess.
  int64_t usualRows() const;
  bool groupsRows() const { return op.groupsRows(); }
  bool groupsDepth() const { return op.isGrouped() && !op.groupsRows(); }

  /// Swaps the operands, and the rows with the columns.
  void transpose();
  /// Halves the depth, if the operands are bf16: they are then read as pairs.
  bool takePairs();

  int64_t flops() const { return op.getFlops(); }
  int64_t flopsPerResult() const {
    return 2 * elementCount(op.getDomain().take_back(op.getContractedDims()));
  }

  /// Runs the epilogue on a block of finished sums, and stores what it yields.
  void finish(const Task &task, const Point &batch, const Span &someRows, const Span &someColumns,
              const Panel &sums) const;
  /// The same for a block that has no terms.
  void finishWithZeros(const Task &task, const RowBlock &block, const Span &someColumns) const;

  mutable MatmulKernelOp op;
  /// The type of the sums.
  Type element;
  Operand left, right;
  LoopAxis batches, rows, columns, depth;
  /// If an odd depth was halved: the depth as it was. Its last element then has no partner.
  std::optional<LoopAxis> oddDepth;
  Shape resultStrides;

private:
  RowBlock blockOfGroupedRows(const Task &task, Expr index, int64_t height) const;
  void runEpilogue(const Task &task, const Point &batch, const Span &someRows,
                   const Span &someColumns,
                   function_ref<Expr(Expr row, Expr column, int lanes)> sumsAt) const;
};

} // namespace mw::cpu
