// What the two programs have in common: how they start and end, and the flags for running.
#pragma once

#include "jobs/execute/Execute.h"
#include "tools/cli/CommandLine.h"
#include "tools/cli/Console.h"

#include <functional>

namespace mw {

/// Parses the command line, joins the other processes if there are any, and does the work. An
/// exception becomes a message and an exit status, and ends the whole job.
int runProgram(const std::function<std::optional<Request>()> &parse,
               ExitStatus (*work)(const Request &));

/// The flags for running an executable file.
Flags executableFlags();

/// Prints the notes and the summary of a run on standard error.
ExitStatus reportRun(const Executed &run);

} // namespace mw
