// What an op's derivative sees of the backward pass. A value's *cotangent* is the gradient of the
// output by it.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

class Pullback {
public:
  explicit Pullback(TensorBuilder &b) : b(b) {}
  virtual ~Pullback() = default;

  TensorBuilder &b;

  /// A value of the forward pass, kept or recomputed for use in the backward pass.
  virtual Value primal(Value value) = 0;

  /// Adds to the cotangent of `value`. The term is only built if the value needs one, and is
  /// converted to `cotangentElement`.
  virtual void add(Value value, function_ref<Value()> term) = 0;
  /// All that has been added, or zeros.
  virtual Value cotangent(Value value) = 0;
  virtual bool hasCotangent(Value value) const = 0;
  virtual Type cotangentElement(Value value) const = 0;

  /// For the usual op: adds to its first operand a term made from `dy`, the cotangent of its first
  /// result.
  void addToInput(Operation *op, function_ref<Value(TensorBuilder &b, Value dy)> term) {
    add(op->getOperand(0), [&] { return term(b, cotangent(op->getResult(0))); });
  }
};

/// Applies the derivative of an op with the interface, or of one of `arith` or `math`, on tensors
/// or scalars. Fails if it has none.
LogicalResult applyDerivative(Operation *op, Pullback &pullback);

} // namespace mw
