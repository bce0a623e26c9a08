// Finds the op at which a compiled program first departs from the reference.
#pragma once

#include "ir/Ops.h"
#include "jobs/report/Comparison.h"

namespace mw {

/// Compiles a program as the one that failed was compiled, and gives its results.
using Executor =
    function_ref<std::vector<HostTensor>(ModuleOp program, std::span<const HostTensor> inputs)>;

/// Looks at the result of each op, and then, backwards, at the gradients that each op passes on.
std::optional<CheckResult::Culprit> findCulprit(ModuleOp program,
                                                std::span<const HostTensor> inputs,
                                                double tolerance, Executor execute);

/// The last `mw.gradient` that stands directly in `function`, or null.
GradientOp findGradient(func::FuncOp function);

} // namespace mw
