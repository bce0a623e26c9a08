// The commands that take text.
#pragma once

#include "tools/meshwright/CommandLine.h"
#include "tools/meshwright/Console.h"

namespace mw {

ExitStatus generateCommand(const CommandLine &line);
ExitStatus tokenizeCommand(const CommandLine &line);

} // namespace mw
