// What the two programs have in common: how they start and end, and the flags for running.
#pragma once

#include "jobs/execute/Execute.h"
#include "tools/cli/CommandLine.h"
#include "tools/cli/Console.h"

#include <functional>

namespace mw {

/// Parses the command line, joins the other processes if there are any, and does the work. An
/// exception becomes a message and an exit status, and ends the whole job.
int runProgram(const std::function<std::optional<CommandLine>()> &parse,
               ExitStatus (*work)(const CommandLine &));

/// For `argumentOptions`; for `threadsOf` and the watchdog; and for `runOptions`.
Flags argumentFlags();
Flags processFlags();
Flags runFlags();

ArgumentOptions argumentOptions(const CommandLine &line);
int threadsOf(const CommandLine &line);
RunOptions runOptions(const CommandLine &line);

/// Tells of a run on standard error.
ExitStatus reportRun(const Report &report);

} // namespace mw
