// What this processor can run.
#pragma once

#include "runtime/Executable.h"

namespace mw {

/// The family of this processor, which every CPU executable has as its first feature.
std::string hostFamily();

/// Whether kernels may come to use the extension that LLVM calls so.
bool isKernelFeature(std::string_view feature);

/// Throws an InputError that names what this processor lacks.
void requireHostRuns(const Platform &platform);

} // namespace mw
