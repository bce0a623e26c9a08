// Runs a program, and compares it with the reference evaluator.
#pragma once

#include "compiler/Compile.h"
#include "jobs/report/Comparison.h"
#include "runtime/tensors/Arguments.h"

namespace mw {

/// Compiles a program, leaving `reservedBytes` of the machine's memory free.
using Compiler = std::function<Compilation(ModuleOp program, int64_t reservedBytes)>;

struct CheckOptions {
  /// By default that of the narrowest float type in the program, fitted to the baseline's error.
  std::optional<double> tolerance;
  int threads = 0;
  /// Whether to run the baseline too: the program on one device, with standard attention.
  bool baseline = false;
  /// Where the baseline runs.
  Backend target = Backend::Cpu;
};

/// Checks any number of compilations of one program. It evaluates the reference, and runs the
/// baseline, only once.
class Checker {
public:
  Checker(ModuleOp program, const Arguments &arguments, const CheckOptions &options);

  /// All memory starts as NaN, so a use of padding shows. If a result is wrong, compiles again with
  /// the intermediate values as results, to find the first that is.
  Checked check(const Compiler &compiler);

private:
  std::vector<Comparison> compareAll(std::span<const HostTensor> got,
                                     std::span<const HostTensor> reference) const;
  void runBaseline(const Report &ran);

  ModuleOp program;
  const Arguments &arguments;
  CheckOptions options;
  double tolerance;

  std::vector<HostTensor> inputs, expected;
  std::vector<Comparison> baseline;
  std::vector<std::string> notes;
};

inline Checked check(ModuleOp program, const Arguments &arguments, const Compiler &compiler,
                     const CheckOptions &options) {
  return Checker(program, arguments, options).check(compiler);
}

} // namespace mw
