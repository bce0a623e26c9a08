// Which values have a gradient, and in which type.
#pragma once

#include "ir/Types.h"

namespace mw {

class ActivityAnalysis {
public:
  /// Follows `inputs` through `ops`, which are in program order, and through their regions.
  /// `parameters` are those of the inputs that count as such.
  ActivityAnalysis(ArrayRef<Operation *> ops, ValueRange inputs, ValueRange parameters);

  /// Whether `value` holds floats that depend on the inputs.
  bool varies(Value value) const { return varied.contains(value); }

  /// Whether `value` is what the user differentiates by, or a cast, a part or a rearrangement of
  /// it.
  bool isParameter(Value value) const { return parameters.contains(value); }

  /// A parameter's gradient is held in at least f32, and any other in its value's own type.
  Type cotangentElement(Value value) const {
    return isParameter(value) ? getAccumulatorType(elementOf(value)) : elementOf(value);
  }

private:
  void visit(Operation *op);
  void followEdges(DataFlowOpInterface op);
  /// Whether `value` did not vary before, and does now.
  bool inherit(Value value, Value source);

  DenseSet<Value> varied, parameters;
};

} // namespace mw
