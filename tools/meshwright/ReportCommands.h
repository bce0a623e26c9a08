// The commands that report on a program without running it.
#pragma once

#include "tools/cli/CommandLine.h"
#include "tools/cli/Console.h"

namespace mw {

ExitStatus explainCommand(const CommandLine &line);
ExitStatus planCommand(const CommandLine &line);
ExitStatus diffCommand(const CommandLine &line);
ExitStatus machineCommand(const CommandLine &line);

} // namespace mw
