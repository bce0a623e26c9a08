// Prints the probe of a kernel for sm_90a: a small problem that is run both ways and compared.
#pragma once

#include "codegen/cuda/Printer.h"

namespace mw::cuda {

/// A caller adds inputs and results, and calls `printFill`. It prints the stages of both kernels,
/// and then calls `printComparison`.
class ProbePrinter : public Printer {
public:
  struct Result {
    DeviceView expected, actual;
  };

  /// The name must tell all that the probe depends on, since kernels share probes by name.
  ProbePrinter(std::string name, const GpuSubtarget &subtarget);

  /// Its elements are within 1 of `middle`.
  DeviceView addInput(Type element, ArrayRef<int64_t> shape, int middle = 0);
  Result addResult(Type element, int64_t count);

  void printFill();
  void printComparison();

private:
  void printStage(StringRef suffix, ArrayRef<std::string> statements);

  SmallVector<std::string> fills, comparisons;
};

} // namespace mw::cuda
