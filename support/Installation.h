// Where this code has been installed.
#pragma once

#include <filesystem>

namespace mw {

/// The program, or the shared library, that holds this function.
std::filesystem::path ownFile();

} // namespace mw
