// Runs a compiled program on the user's files. Nothing here needs the compiler.
#pragma once

#include "jobs/report/Report.h"
#include "runtime/Instance.h"
#include "runtime/tensors/Arguments.h"
#include "support/AtomicFile.h"

namespace mw {

struct Compilation {
  Executable executable;
  Report report;
};

std::string encodeCompilation(const Compilation &compilation);
/// The report's peak is that with `threads`. Throws an InputError.
Compilation readCompilation(const std::filesystem::path &path, int threads = 0);

/// Where a program's arguments come from.
struct ArgumentOptions {
  std::optional<std::filesystem::path> inputs, weights;
  uint64_t seed = 0;
  bool randomWeights = false;
};

/// Finds and validates every argument. `weights` may also be an ONNX file. Throws an InputError.
Arguments bindArguments(const std::vector<TensorSpec> &specs, const ArgumentOptions &options,
                        const TensorFile *inputs, const std::vector<std::string> &absorbedInputs);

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
