#include "driver/compile/Compile.h"

#include "codegen/cpu/CpuTarget.h"
#include "driver/compile/Budget.h"
#include "driver/report/Text.h"
#include "runtime/SystemMemory.h"
#include "support/Error.h"
#include "support/Quantity.h"
#include "support/Spelling.h"

#include <chrono>

namespace mw {

static Lowering lowerWithinBudget(ModuleOp program, const CompileOptions &options,
                                  const Target &target) {
  Lowering fastest = lower(program, options, target);
  if (!options.memory)
    return fastest;
  Lowering fitted = fitInto(*options.memory, std::move(fastest), program, options, target);
  if (Report &report = fitted.compilation.report; report.peakBytes > *options.memory)
    report.remedies = findRemedies(report, program, options, target);
  return fitted;
}

/// Chooses again if `chosen` needs more than the free memory, less `reservedBytes`.
static Lowering fitFreeMemory(Lowering chosen, int64_t reservedBytes, ModuleOp program,
                              const CompileOptions &options, const Target &target) {
  int64_t devices = chosen.report().mesh.deviceCount(), free = availableMemory();
  int64_t share = (free - reservedBytes) / devices, wanted = chosen.report().peakBytes;
  if (wanted <= share)
    return chosen;
  auto shortfall = [&](int64_t peak) {
    std::string need = formatBytes(peak);
    if (devices > 1)
      need += " for each of " + std::to_string(devices) + " devices";
    if (reservedBytes > 0)
      need += ", and the reference about " + formatBytes(reservedBytes);
    return need + ", but this machine has " + formatBytes(free) + " free";
  };

  Lowering fitted = fitInto(share, std::move(chosen), program, options, target);
  Report &report = fitted.compilation.report;
  if (report.peakBytes > share)
    throw RunError("the program needs " + shortfall(report.peakBytes) + "\n" +
                   describeMemory(report));
  report.notes.push_back("the fastest program needs " + shortfall(wanted) +
                         "; planned again, with " + describeChoices(report));
  return fitted;
}

void requireWithinBudget(const Report &report, const CompileOptions &options) {
  if (options.memory && report.peakBytes > *options.memory)
    throw RunError("the program needs " + formatBytes(report.peakBytes) +
                   " on each device, but its budget is " + formatBytes(*options.memory) + "\n" +
                   describeMemory(report) + "It would fit with\n  " +
                   join(report.remedies, "; or\n  "));
}

Compilation plan(ModuleOp program, const CompileOptions &options) {
  std::unique_ptr<Target> target = createCpuTarget(options.arch);
  Compilation planned = lowerWithinBudget(program, options, *target).compilation;
  if (options.sweep)
    planned.report.sweep = sweep(planned.report, program, options, *target);
  return planned;
}

std::string printDeviceProgram(ModuleOp program, const CompileOptions &options) {
  std::unique_ptr<Target> target = createCpuTarget(options.arch);
  return llvm::formatv("{0}\n", *lowerWithinBudget(program, options, *target).module);
}

Compilation compile(ModuleOp program, const CompileOptions &options, int64_t reservedBytes) {
  auto begin = std::chrono::steady_clock::now();
  std::unique_ptr<Target> target = createCpuTarget(options.arch);
  requireHostRuns(options.arch);
  Lowering chosen = lowerWithinBudget(program, options, *target);
  requireWithinBudget(chosen.report(), options);
  chosen = fitFreeMemory(std::move(chosen), reservedBytes, program, options, *target);

  Compilation &done = chosen.compilation;
  done.executable.library = target->generate(chosen.kernels);
  done.report.compileSeconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();
  return std::move(done);
}

} // namespace mw
