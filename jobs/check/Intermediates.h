// Makes a program give its intermediate values too.
#pragma once

#include "ir/Ops.h"
#include "runtime/tensors/HostTensor.h"

namespace mw {

/// Whether only scans are around `op`. A value within another region cannot be returned, since that
/// region need not run a known number of times.
bool isReachable(Operation *op);

/// The results of the ops that compute something, in program order, in batches of about `bytes`.
std::vector<SmallVector<Value>> batchIntermediates(func::FuncOp function, int64_t bytes);

/// A copy of `module`, which has one function, with `values` as further results. One that is inside
/// loops is stacked over their iterations.
OwningOpRef<ModuleOp> withResults(ModuleOp module, ArrayRef<Value> values);

/// Adds an argument of `function` with a value like `like` for each time that `op` runs. Gives the
/// argument, and the current one of those values.
std::pair<BlockArgument, Value> addStackedArgument(func::FuncOp function, Value like,
                                                   Operation *op);

/// The float operands of the ops before `gradient`, from the last op to the first, in batches of
/// about `bytes`.
std::vector<SmallVector<OpOperand *>> batchUsesBackwards(GradientOp gradient, int64_t bytes);

/// A copy of the module of `gradient`, with a further argument and a further result for each of
/// `uses`, both stacked over the iterations of its loops. The argument is added to the operand, so
/// where it is zero the result is the gradient that the op passes to that operand.
OwningOpRef<ModuleOp> withGradientsOf(GradientOp gradient, ArrayRef<OpOperand *> uses);

/// The part of such a result that belongs to these iterations.
HostTensor sliceAt(const HostTensor &stacked, ArrayRef<int64_t> iterations);

} // namespace mw
