// Puts a loop over micro-batches around a loop over layers.
#pragma once

#include "ir/TensorBuilder.h"
#include "passes/propagate/Annotation.h"

namespace mw {

/// Of M micro-batches, number m has the rows m, M + m, 2M + m and so on. So each has as many rows
/// on every device, and none of them moves.
class BatchSplit {
public:
  /// The rows are the first dimension of what `loop` carries. Nothing unless the layers treat each
  /// row by itself. `seeded` says over how many devices the rows are spread.
  static std::optional<BatchSplit> find(ScanOp loop, const Annotations &seeded);

  int64_t localRows() const { return rows % shards == 0 ? rows / shards : 1; }
  /// Enough to make the bubble small, while each is still worth reading the weights for.
  int64_t chooseCount(int64_t stages) const;
  /// `count` divides `localRows`.
  void apply(int64_t count);

private:
  bool isRowwise(Operation *op) const;
  Value stackByMicroBatch(TensorBuilder &b, Value whole, int64_t count) const;
  void narrowState(OpOperand &state, OpResult next, Value microBatch, int64_t count);

  mutable ScanOp loop;
  int64_t rows = 1, shards = 1;
  /// The dimension of each tensor whose major factor is the rows.
  DenseMap<Value, size_t> rowDims;
};

} // namespace mw
