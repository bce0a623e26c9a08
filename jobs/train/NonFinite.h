// Finds where a training step first went to NaN or infinity.
#pragma once

#include "compiler/Compile.h"
#include "jobs/train/TrainingStep.h"

namespace mw {

/// Compiles the step again with a flag for each op, forward and backward, and runs it on the
/// arguments that `load` gives it, of which it does not use the moments. Returns a clause for the
/// error message. Throws a RunError if that program does not fit.
std::string findNonFinite(const TrainingStep &step, CompileOptions options,
                          function_ref<void(Instance &)> load);

} // namespace mw
