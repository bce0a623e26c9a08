// Shows that a schedule cannot hang.
#pragma once

#include "runtime/Executable.h"

namespace mw {

/// All devices walk one schedule, and agree on its trip counts and conditions, so they start
/// transfers in one order. Since a start never blocks, every wait then ends, provided that starts
/// and waits pair up on every path. This says where they do not, or gives an empty string.
std::string findDisorder(const Executable &executable);

} // namespace mw
