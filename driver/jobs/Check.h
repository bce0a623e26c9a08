// Runs a program, and compares it with the reference evaluator.
#pragma once

#include "driver/compile/Compile.h"
#include "driver/report/Comparison.h"
#include "runtime/tensors/Arguments.h"

namespace mw {

/// Compiles a program, leaving `reservedBytes` of the machine's memory free.
using Compiler = std::function<Compilation(ModuleOp program, int64_t reservedBytes)>;

struct CheckOptions {
  /// By default that of the narrowest float type in the program.
  std::optional<double> tolerance;
  int threads = 0;
};

struct Checked {
  /// What really ran.
  Report report;
  CheckResult result;
};

/// All memory starts as NaN, so a use of padding shows. If a result is wrong, compiles again with
/// the intermediate values as results, to find the first that is.
Checked check(ModuleOp program, const Arguments &arguments, const Compiler &compiler,
              const CheckOptions &options);

} // namespace mw
