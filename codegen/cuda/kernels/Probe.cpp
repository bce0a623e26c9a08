#include "codegen/cuda/kernels/Probe.h"

namespace mw::cuda {

/// The runtime's counters come first in the workspace.
ProbePrinter::ProbePrinter(std::string name, const GpuSubtarget &subtarget)
    : Printer(std::move(name), subtarget) {
  plan.kernel.sharedBytes = kBufferAlignment;
}

DeviceView ProbePrinter::addInput(Type element, ArrayRef<int64_t> shape, int middle) {
  DeviceView input = addArray(element, shape);
  fills.push_back(llvm::formatv("fillProbe({0}, {1}, {2}, {3});", input.pointer,
                                elementCount(shape), fills.size(), middle));
  return input;
}

ProbePrinter::Result ProbePrinter::addResult(Type element, int64_t count) {
  Result result{addArray(element, count), addArray(element, count)};
  comparisons.push_back(
      llvm::formatv("compareProbe({0}, {1}, {2}, reinterpret_cast<u32 *>(workspace));",
                    result.expected.pointer, result.actual.pointer, count));
  return result;
}

void ProbePrinter::printStage(StringRef suffix, ArrayRef<std::string> statements) {
  constexpr int64_t kBlocks = 8;
  openStage({suffix.str(), kBlocks, kThreads});
  for (const std::string &statement : statements)
    line("{0}", statement);
  close();
}

void ProbePrinter::printFill() { printStage("_fill", fills); }
void ProbePrinter::printComparison() { printStage("_probe", comparisons); }

} // namespace mw::cuda
