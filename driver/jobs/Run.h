// Runs a model, and writes its outputs.
#pragma once

#include "driver/compile/Compile.h"
#include "driver/model/Model.h"

namespace mw {

struct RunOptions {
  std::optional<std::filesystem::path> outputs, stats;
  int64_t repeat = 1;
};

/// Gives what the run did. Throws an InputError or a RunError, and then has written nothing.
Report run(const Model &model, const CompileOptions &compileOptions, const RunOptions &options);

} // namespace mw
