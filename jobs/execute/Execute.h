// Runs a compiled program on the user's files. Nothing here needs the compiler.
#pragma once

#include "compiler/report/Compilation.h"
#include "runtime/network/Processes.h"
#include "runtime/session/ArgumentFiles.h"
#include "support/AtomicFile.h"
#include "support/Request.h"

namespace mw {

struct ProcessOptions {
  /// 0 means all cores.
  int threads = 0;
  double timeoutSeconds = Processes::kDefaultTimeout;

  void declare(auto option) {
    option(threads,
           Flag{"threads", "N",
                "Threads in this process, shared among its devices (default: all cores)"},
           readThreads);
    option(timeoutSeconds,
           Flag{"timeout", "SECONDS",
                "End the job if a process waits this long for another (default 1800)"},
           &Setting::positiveNumber);
  }

private:
  static int readThreads(const Setting &setting);
};

struct RunOptions {
  std::optional<std::filesystem::path> outputs, stats, trace;
  int64_t repeat = 1;
  int threads = 0;

  void declare(auto option) {
    option(outputs, Flag{"outputs", "FILE", "Where to write the outputs, as safetensors"},
           &Setting::text);
    option(stats, Flag{"stats", "FILE", "Where to write what the run really did, as JSON"},
           &Setting::text);
    option(repeat, Flag{"repeat", "N", "Execute N times, and time each"}, &Setting::count);
    option(trace,
           Flag{"trace", "FILE", "Where to write a timeline of the last execution, for Perfetto"},
           &Setting::text);
  }
};

struct Executed {
  Report report;
  /// A line for each result that is a scalar: "loss = 2.31". Empty if a file goes to standard
  /// output.
  std::string scalars;
};

/// Opens its files at once, so that a bad path is known before any long work.
class Execution {
public:
  explicit Execution(const RunOptions &options);

  /// Gives what the run did. Throws an InputError or a RunError, and then has written nothing.
  Executed run(const Compilation &compiled, const Arguments &arguments);

private:
  RunOptions options;
  std::optional<AtomicFile> outputs, stats, trace;
};

int threadsOf(const Request &request);
RunOptions runOptions(const Request &request);

/// Runs the executable file that is the request's model.
Executed runExecutable(const Request &request);

} // namespace mw
