// Runs a compiled program on the user's files. Nothing here needs the compiler.
#pragma once

#include "compiler/report/Compilation.h"
#include "runtime/session/ArgumentFiles.h"
#include "support/AtomicFile.h"

namespace mw {

struct RunOptions {
  std::optional<std::filesystem::path> outputs, stats, trace;
  int64_t repeat = 1;
  int threads = 0;
};

/// Opens its files at once, so that a bad path is known before any long work.
class Execution {
public:
  explicit Execution(const RunOptions &options);

  /// Gives what the run did. Throws an InputError or a RunError, and then has written nothing.
  Report run(const Compilation &compiled, const Arguments &arguments);

private:
  RunOptions options;
  std::optional<AtomicFile> outputs, stats, trace;
};

/// Runs an executable file.
Report runExecutable(const std::filesystem::path &path, const ArgumentOptions &arguments,
                     const RunOptions &options);

} // namespace mw
