// The reference: a plain f64 evaluator of the unsharded graph, which `check` compares with. It
// shares no code with the passes or the back ends, and reads no factor rule.
#pragma once

#include "ir/Ops.h"
#include "runtime/tensors/HostTensor.h"

#include <functional>

namespace mw {

/// Sees each result of each op, in the order of evaluation, except for the scalars in attention's
/// regions and what an `mw.gradient` computes within itself. `iterations` has the index of the
/// current slice in each enclosing scan, outermost first.
using Observer =
    std::function<void(Value value, ArrayRef<int64_t> iterations, const HostTensor &tensor)>;

/// The results of a verified function: floats as F64, and integers and booleans as I64.
///
/// Floats are computed in f64 whatever their type, so casts between them round nothing. Integers
/// wrap around their width. An argument may be of any float type where a float is declared, and is
/// widened only while it is used. Throws an InputError for an op that has no meaning here, or for
/// arguments that do not fit the function.
std::vector<HostTensor> evaluate(func::FuncOp function, std::span<const HostTensor> arguments,
                                 const Observer &observer = {});

/// An estimate of the most memory that `evaluate` holds at once, beyond its arguments.
int64_t referenceBytes(func::FuncOp function);

} // namespace mw
