#include "tools/cli/Program.h"

#include "jobs/report/Text.h"
#include "runtime/network/Processes.h"
#include "support/Spelling.h"
#include "support/StatusLine.h"

#include <thread>

namespace mw {

static int fail(ExitStatus status, std::string_view message) {
  const Processes &job = Processes::job();
  // Most faults are met by all, and the first process then ends the job before another prints.
  if (!job.isFirst())
    std::this_thread::sleep_for(std::chrono::seconds(2));
  std::cerr << "meshwright: error: " +
                   (job.isFirst() ? "" : "process " + std::to_string(job.rank()) + ": ") +
                   std::string(trim(message)) + "\n";
  if (job.size() > 1)
    job.network().abort(status);
  return status;
}

int runProgram(const std::function<std::optional<Request>()> &parse,
               ExitStatus (*work)(const Request &)) {
  try {
    std::optional<Request> request = parse();
    if (!request)
      return Done;
    Processes::join(request->read<ProcessOptions>().timeoutSeconds);
    if (Processes::job().isFirst())
      StatusLine::showOnTerminal();
    ExitStatus status = work(*request);
    Processes::leave();
    return status;
  } catch (const InputError &error) {
    return fail(BadInput, error.what());
  } catch (const std::bad_alloc &) {
    return fail(Failed, "out of memory");
  } catch (const std::exception &error) {
    return fail(Failed, error.what());
  }
}

Flags executableFlags() {
  return flagsOf<ArgumentOptions>() + flagsOf<RunOptions>() + flagsOf<ProcessOptions>();
}

ExitStatus reportRun(const Executed &run) {
  warn(run.report.notes);
  print(run.scalars);
  inform(summariseRun(run.report));
  return Done;
}

} // namespace mw
