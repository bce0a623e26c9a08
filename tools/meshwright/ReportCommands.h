// The commands that report on a program without running it.
#pragma once

#include "tools/cli/CommandLine.h"
#include "tools/cli/Console.h"

namespace mw {

ExitStatus explainCommand(const Request &request);
ExitStatus planCommand(const Request &request);
ExitStatus diffCommand(const Request &request);
ExitStatus machineCommand(const Request &request);

} // namespace mw
