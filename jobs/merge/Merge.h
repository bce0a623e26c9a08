// Writes a plain checkpoint: an adapter's updates are added to the weights, and narrow ones are
// widened.
#pragma once

#include "compiler/Compile.h"
#include "jobs/model/Model.h"

namespace mw {

/// `folder` is new or empty, and appears whole or not at all. Throws an InputError or a RunError.
void merge(ModelOptions model, const CompileOptions &options, const std::filesystem::path &folder);

} // namespace mw
