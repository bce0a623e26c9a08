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

    TensorView unpaired(const Task &task) const { return task.view(tensor, access); }
    TensorView in(const Task &task) const {
      return pairedDim ? unpaired(task).pairedAlong(*pairedDim) : unpaired(task);
    }
    int64_t elementBytes() const;
  };

  /// Swaps the operands, and the rows with the columns.
  void transpose();
  /// Halves the depth, if the operands are bf16: they are then read as pairs.
  bool takePairs();

  int64_t flops() const { return 2 * elementCount(op.getDomain()); }
  int64_t flopsPerResult() const {
    return 2 * elementCount(op.getDomain().take_back(op.getContractedDims()));
  }

  /// Runs the epilogue on a block of finished sums, and stores what it yields.
  void finish(const Task &task, const Point &batch, const Span &someRows, const Span &someColumns,
              const Panel &sums) const;

  mutable MatmulKernelOp op;
  /// The type of the sums.
  Type element;
  Operand left, right;
  LoopAxis batches, rows, columns, depth;
  /// If an odd depth was halved: the depth as it was. Its last element then has no partner.
  std::optional<LoopAxis> oddDepth;
  Shape resultStrides;
};

} // namespace mw::cpu
