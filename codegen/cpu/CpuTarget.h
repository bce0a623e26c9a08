// The CPU back end.
#pragma once

#include "codegen/Target.h"

namespace mw {

/// `arch` is one of LLVM's names for a CPU, such as "x86-64-v3"; empty or "native" is this host.
/// Throws an InputError if there is no such CPU.
std::unique_ptr<Target> createCpuTarget(std::string_view arch);

} // namespace mw
