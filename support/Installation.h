// Where this code has been installed.
#pragma once

#include <filesystem>

namespace mw {

/// The program, or the shared library, that holds this function.
std::filesystem::path ownFile();

/// A program or a library of the system that a self-contained wheel carries a copy of. Empty in any
/// other installation.
std::filesystem::path findBundled(const char *name);

} // namespace mw
