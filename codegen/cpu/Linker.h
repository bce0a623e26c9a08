// Turns objects into a library that the runtime can load.
#pragma once

#include <string>
#include <vector>

namespace mw::cpu {

/// Runs the system's linker, and throws a RunError if there is none or it fails. Functions of the C
/// library are left for the loader to find.
std::string linkSharedLibrary(const std::vector<std::string> &objects);

} // namespace mw::cpu
