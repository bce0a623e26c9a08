// Estimates how long a device's program takes on a machine.
#pragma once

#include "compiler/Predict.h"
#include "machine/Machine.h"

namespace mw {

/// Follows the schedule with one clock for the kernels and one for the links, so that a collective
/// costs only the time for which its wait holds the kernels up.
Report::Estimate estimateTime(func::FuncOp fused, func::FuncOp sharded, const LaunchFlops &flops,
                              const Machine &machine, DType computeType);

} // namespace mw
