#include "tools/cli/Program.h"

#include "jobs/report/Text.h"
#include "runtime/network/Processes.h"
#include "support/Activity.h"
#include "support/Spelling.h"

#include <thread>

namespace mw {

static int fail(ExitStatus status, std::string_view message) {
  const Processes &job = Processes::job();
  // Most faults are met by all, and the first process then ends the job before another speaks.
  if (!job.isFirst())
    std::this_thread::sleep_for(std::chrono::seconds(2));
  std::cerr << "meshwright: error: " +
                   (job.isFirst() ? "" : "process " + std::to_string(job.rank()) + ": ") +
                   std::string(trim(message)) + "\n";
  if (job.size() > 1)
    job.network().abort(status);
  return status;
}

int runProgram(const std::function<std::optional<CommandLine>()> &parse,
               ExitStatus (*work)(const CommandLine &)) {
  try {
    std::optional<CommandLine> line = parse();
    if (!line)
      return Done;
    Processes::join(line->positiveNumber("timeout").value_or(Processes::kDefaultTimeout));
    if (Processes::job().isFirst())
      Activity::showOnTerminal();
    ExitStatus status = work(*line);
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

Flags argumentFlags() {
  return {
      {"--inputs", "FILE", "Inputs, as safetensors or .npz. Without it they are drawn from --seed"},
      {"--weights", "FOLDER", "The checkpoint of text IR or of an executable"},
      {"--random-weights", nullptr, "Draw the weights from --seed too"},
      {"--seed", "N", "The seed of what is drawn (default 0)"}};
}

Flags processFlags() {
  return {
      {"--threads", "N", "Threads in this process, shared among its devices (default: all cores)"},
      {"--timeout", "SECONDS",
       "End the job if a process waits this long for another (default 1800)"}};
}

Flags runFlags() {
  return {{"--outputs", "FILE", "Where to write the outputs, as safetensors"},
          {"--stats", "FILE", "Where to write what the run really did, as JSON"},
          {"--repeat", "N", "Execute N times, and time each"},
          {"--trace", "FILE", "Where to write a timeline of the last execution, for Perfetto"}};
}

ArgumentOptions argumentOptions(const CommandLine &line) {
  return {line.get("inputs"), line.get("weights"), line.wholeNumber("seed").value_or(0),
          line.has("random-weights")};
}

int threadsOf(const CommandLine &line) {
  constexpr int64_t kMaxThreads = 4096;
  int64_t asked = line.count("threads").value_or(0);
  if (asked > kMaxThreads)
    throw InputError("--threads can be at most " + std::to_string(kMaxThreads));
  return static_cast<int>(asked);
}

RunOptions runOptions(const CommandLine &line) {
  return {line.get("outputs"), line.get("stats"), line.get("trace"),
          line.count("repeat").value_or(1), threadsOf(line)};
}

ExitStatus reportRun(const Report &report) {
  warn(report.notes);
  inform(summariseRun(report));
  return Done;
}

} // namespace mw
