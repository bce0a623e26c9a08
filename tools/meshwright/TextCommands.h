// The commands that take text.
#pragma once

#include "tools/cli/CommandLine.h"
#include "tools/cli/Console.h"

namespace mw {

ExitStatus generateCommand(const CommandLine &line);
ExitStatus tokenizeCommand(const CommandLine &line);

} // namespace mw
