// Checks that a schedule cannot deadlock.
#pragma once

#include "runtime/Executable.h"

namespace mw {

/// All devices walk one schedule, and agree on its trip counts and conditions, so they start
/// transfers in one order. Since a start never blocks, every wait then ends, provided that starts
/// and waits pair up on every path. Returns a message about the first pair that does not, or an
/// empty string.
std::string findDeadlock(const Executable &executable);

} // namespace mw
