// Moves tensors between files and an instance, a slice at a time, so that no model is ever in
// memory twice.
#pragma once

#include "runtime/Instance.h"
#include "runtime/tensors/Arguments.h"
#include "support/AtomicFile.h"

namespace mw {

void loadArgument(Instance &instance, const Arguments &arguments, size_t argument);

/// Writes all results, and the outputs without elements, and commits.
void writeResults(AtomicFile &file, const Executable &executable, const Instance &instance);

} // namespace mw
