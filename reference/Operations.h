// The meaning of single ops: reads their attributes and calls their arithmetic.
#pragma once

#include "ir/Ops.h"
#include "reference/numerics/Attention.h"
#include "reference/numerics/Elementwise.h"
#include "reference/numerics/Recurrence.h"

namespace mw::reference {

/// Throws an InputError that begins with the op's location.
[[noreturn]] void refuse(Operation *op, const Twine &reason);

/// Of a tensor, or of a scalar, which counts as a tensor of rank 0.
Shape declaredShape(Value value);

/// The results of an op that runs no block, from wide operands.
SmallVector<HostTensor> evaluateOp(Operation *op, ArrayRef<HostTensor> operands);

/// The op's clauses, with the wide values of its operands.
AttentionOperands readAttention(AttentionOp op, ArrayRef<HostTensor> operands);
RecurrenceOperands readRecurrence(RecurrenceOp op, ArrayRef<HostTensor> operands);

/// `distance` may be from 0 up to the size.
HostTensor rolled(const HostTensor &input, int64_t dim, int64_t distance);
HostTensor runningSum(const HostTensor &input, int64_t dim, bool fromLast, DType dtype);

/// Refuses an op whose operands or results are not tensors or scalars of the dialect's types.
void checkTypes(Operation *op);

/// An elementwise op, looked up once to be applied many times.
class Elementwise {
public:
  /// Refuses any other op.
  explicit Elementwise(Operation *op);
  HostTensor operator()(ArrayRef<HostTensor> operands) const {
    return function({operands, from, to});
  }

private:
  ElementwiseFunction function;
  DType from, to;
};

} // namespace mw::reference
