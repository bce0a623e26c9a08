// The commands that take text.
#pragma once

#include "tools/cli/CommandLine.h"
#include "tools/cli/Console.h"

namespace mw {

ExitStatus generateCommand(const Request &request);
ExitStatus tokenizeCommand(const Request &request);

} // namespace mw
