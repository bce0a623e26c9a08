// A machine as JSON.
#pragma once

#include "machine/Machine.h"

namespace mw {

std::string printMachine(const Machine &machine);

} // namespace mw
