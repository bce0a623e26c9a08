// Machines as JSON: those under data/, and the user's own.
#pragma once

#include "machine/Machine.h"

#include <filesystem>

namespace mw {

/// The shipped machine of this name, or else the one in this file. Throws an InputError.
Machine findMachine(const std::string &nameOrPath);

/// Throws an InputError.
Machine readMachine(const std::filesystem::path &path);

std::string printMachine(const Machine &machine);

} // namespace mw
