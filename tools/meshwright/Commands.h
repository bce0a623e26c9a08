// The commands of `meshwright`, with their flags and help.
#pragma once

#include "tools/cli/CommandLine.h"

namespace mw {

std::vector<Command> commands();

} // namespace mw
