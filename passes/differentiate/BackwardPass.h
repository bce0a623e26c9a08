// Builds the backward pass of one block.
#pragma once

#include "ir/Pullback.h"
#include "passes/differentiate/ActivityAnalysis.h"
#include "passes/differentiate/Residuals.h"

namespace mw {

class BackwardPass final : public Pullback {
public:
  BackwardPass(TensorBuilder &b, const ActivityAnalysis &activity, Residuals &residuals)
      : Pullback(b), activity(activity), residuals(residuals) {}

  const ActivityAnalysis &activity;

  Value primal(Value value) override { return residuals.read(value); }
  void add(Value value, function_ref<Value()> term) override;
  Value cotangent(Value value) override;
  bool hasCotangent(Value value) const override { return cotangents.contains(value); }
  Type cotangentElement(Value value) const override { return activity.cotangentElement(value); }

  /// Takes the cotangents of the ops' results to their operands, from the last op to the first.
  LogicalResult run(ArrayRef<Operation *> ops);

private:
  LogicalResult visit(Operation *op);
  LogicalResult visitScan(ScanOp scan);
  LogicalResult visitByRecomputing(Operation *op);
  LogicalResult pullBackCopy(Block &copy, ValueRange inputs, ValueRange originals,
                             ValueRange seeds);

  Residuals &residuals;
  DenseMap<Value, Value> cotangents;
};

/// The cotangents of `inputs`, given that of `output`, for code that keeps all its values and has
/// no control flow: the ops after `mark` (or from the block's start, if null) up to the builder's
/// insertion point.
FailureOr<SmallVector<Value>> pullBack(TensorBuilder &b, Operation *mark, Value output, Value seed,
                                       ValueRange inputs);
/// The same for these ops, which come before the insertion point in its block.
FailureOr<SmallVector<Value>> pullBack(TensorBuilder &b, ArrayRef<Operation *> ops, Value output,
                                       Value seed, ValueRange inputs);

} // namespace mw
