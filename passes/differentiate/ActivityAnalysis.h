// Which values have a gradient, and in which type.
#pragma once

#include "ir/Types.h"

namespace mw {

class ActivityAnalysis {
public:
  /// Follows `inputs` through `ops`, which are in program order, and through their loops.
  ActivityAnalysis(ArrayRef<Operation *> ops, ValueRange inputs);

  /// Whether `value` holds floats that depend on the inputs.
  bool varies(Value value) const { return varied.contains(value); }

  /// Whether `value` is an input, or only a cast, a part or another arrangement of one.
  bool isParameter(Value value) const { return parameters.contains(value); }

  /// A parameter's gradient is held in at least f32, and any other in its value's own type.
  Type cotangentElement(Value value) const {
    return isParameter(value) ? getAccumulatorType(elementOf(value)) : elementOf(value);
  }

private:
  void visit(Operation *op);
  void visit(ScanOp scan);
  void inherit(Value value, Value source);

  DenseSet<Value> varied, parameters;
};

} // namespace mw
