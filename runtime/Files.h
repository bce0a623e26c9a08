// Moves tensors between files and an instance, a slice at a time, so that no model is ever in
// memory twice.
#pragma once

#include "runtime/Instance.h"
#include "runtime/tensors/Arguments.h"
#include "support/AtomicFile.h"

namespace mw {

/// The instance has `skipped` others before these arguments.
void loadArgument(Instance &instance, const Arguments &arguments, size_t argument,
                  size_t skipped = 0);

/// The same for all of them.
void loadArguments(Instance &instance, const Arguments &arguments, size_t skipped = 0);

/// Writes all results, and the outputs without elements, and commits.
void writeResults(AtomicFile &file, const Executable &executable, const Instance &instance);

} // namespace mw
