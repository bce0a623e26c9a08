// Makes a program give its intermediate values too.
#pragma once

#include "ir/Ops.h"
#include "runtime/tensors/HostTensor.h"

namespace mw {

/// The results of the ops that compute something, in program order, in batches of about `bytes`.
std::vector<SmallVector<Value>> batchIntermediates(func::FuncOp function, int64_t bytes);

/// A copy of `module`, which has one function, with `values` as further results. One that is inside
/// loops is stacked over their turns.
OwningOpRef<ModuleOp> withResults(ModuleOp module, ArrayRef<Value> values);

/// The part of such a result that belongs to these turns.
HostTensor sliceAt(const HostTensor &stacked, ArrayRef<int64_t> turns);

} // namespace mw
