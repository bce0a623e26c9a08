// Compiles a model, runs it, and writes its outputs.
#pragma once

#include "compiler/Compile.h"
#include "jobs/model/Model.h"

namespace mw {

/// Gives what the run did. Throws an InputError or a RunError, and then has written nothing.
Executed run(const Model &model, const CompileOptions &compileOptions, const RunOptions &options);

} // namespace mw
