// The backward pass of one block. A value's *cotangent* is the gradient of the output by it.
#pragma once

#include "ir/TensorBuilder.h"
#include "passes/differentiate/ActivityAnalysis.h"
#include "passes/differentiate/Tape.h"

namespace mw {

class BackwardPass {
public:
  BackwardPass(TensorBuilder &b, const ActivityAnalysis &activity, Tape &tape)
      : b(b), activity(activity), tape(tape) {}

  TensorBuilder &b;
  const ActivityAnalysis &activity;

  /// A forward value, for use in the backward pass.
  Value primal(Value value) { return tape.read(value); }

  /// Adds to the cotangent of `value`. The term is only built if the value varies.
  void add(Value value, function_ref<Value()> term);
  /// All that has been added, or zeros.
  Value cotangent(Value value);

  /// Takes the cotangents of the ops' results to their operands, from the last op to the first.
  LogicalResult run(ArrayRef<Operation *> ops);

private:
  LogicalResult visit(Operation *op);
  LogicalResult visit(ScanOp scan);

  Tape &tape;
  DenseMap<Value, Value> cotangents;
};

/// The cotangents of `inputs`, given that of `output`, for code that keeps all its values and has
/// no loops: the ops after `mark` (or from the block's start, if null) up to the builder's place.
FailureOr<SmallVector<Value>> pullBack(TensorBuilder &b, Operation *mark, Value output, Value seed,
                                       ValueRange inputs);

} // namespace mw
