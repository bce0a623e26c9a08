#include "compiler/Compile.h"

#include "compiler/Advice.h"
#include "compiler/Budget.h"
#include "compiler/ProgramCache.h"
#include "compiler/report/MemoryText.h"
#include "ir/Program.h"
#include "runtime/Deadlock.h"
#include "support/Error.h"
#include "support/Quantity.h"
#include "support/Spelling.h"
#include "support/StatusLine.h"
#include "support/Stopwatch.h"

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

/// Chooses again if `chosen` needs more than the `free` bytes of each device.
static Lowering fitFreeMemory(Lowering chosen, int64_t free, int64_t reservedBytes,
                              ModuleOp program, const CompileOptions &options,
                              const Target &target) {
  int64_t devices = chosen.report().mesh.deviceCount(), wanted = chosen.report().peakBytes;
  auto shortfall = [&](int64_t peak) {
    std::string need = formatBytes(peak);
    if (devices > 1)
      need += " for each of " + std::to_string(devices) + " devices";
    need += ", but this machine has " + formatBytes(std::max<int64_t>(free, 0)) + " free" +
            (devices > 1 ? " for each" : "");
    return need + (reservedBytes > 0
                       ? ", beside about " + formatBytes(reservedBytes) + " for the reference"
                       : "");
  };
  Lowering fitted = fitInto(free, std::move(chosen), program, options, target);
  Report &report = fitted.compilation.report;
  if (report.peakBytes > free)
    throw RunError("the program needs " + shortfall(report.peakBytes) + "\n" +
                   describeMemory(report));
  report.notes.push_back("the fastest program needs " + shortfall(wanted) +
                         "; planned again, with " + describeChoices(report));
  return fitted;
}

static Compilation generate(Lowering chosen, const Target &target) {
  Executable &executable = chosen.compilation.executable;
  if (std::string fault = findDeadlock(executable); !fault.empty())
    throw RunError("the schedule could hang, which is a fault of the compiler: " + fault);
  executable.library = chosen.unfused ? target.translate(getEntry(*chosen.unfused), executable)
                                      : target.generate(chosen.kernels);
  return std::move(chosen.compilation);
}

void requireWithinBudget(const Report &report, const CompileOptions &options) {
  if (options.memory && report.peakBytes > *options.memory)
    throw RunError("the program needs " + formatBytes(report.peakBytes) +
                   " on each device, but its budget is " + formatBytes(*options.memory) + "\n" +
                   describeMemory(report) + "It would fit with\n  " +
                   join(report.remedies, "; or\n  "));
}

Compilation plan(ModuleOp program, const CompileOptions &options) {
  std::unique_ptr<Target> target = createTarget(options);
  Compilation planned = lowerWithinBudget(program, options, *target).compilation;
  adviseOnAnnotations(program, options, *target, planned.report);
  if (options.sweep)
    planned.report.sweep = sweep(planned.report, program, options, *target);
  return planned;
}

std::string printDeviceProgram(ModuleOp program, const CompileOptions &options) {
  std::unique_ptr<Target> target = createTarget(options);
  return llvm::formatv("{0}\n", *lowerWithinBudget(program, options, *target).module);
}

Compilation build(ModuleOp program, const CompileOptions &options) {
  StatusLine status("compiling");
  std::unique_ptr<Target> target = createTarget(options);
  Lowering chosen = lowerWithinBudget(program, options, *target);
  requireWithinBudget(chosen.report(), options);
  adviseOnAnnotations(program, options, *target, chosen.compilation.report);
  return generate(std::move(chosen), *target);
}

Compilation compile(ModuleOp program, const CompileOptions &options, int64_t reservedBytes) {
  StatusLine status("compiling");
  Stopwatch watch;
  std::unique_ptr<Target> target = createTarget(options);
  requireRunnable(target->platform());
  ProgramCache cache(program, options, target->platform());
  std::optional<Compilation> done = cache.find();
  std::optional<Lowering> chosen;
  if (!done) {
    chosen = lowerWithinBudget(program, options, *target);
    requireWithinBudget(chosen->report(), options);
  }
  const Compilation &fastest = done ? *done : chosen->compilation;
  if (int64_t free = freeBytesPerDevice(fastest.executable, reservedBytes);
      fastest.report.peakBytes > free) {
    // This program depends on the memory that is free now, so it is not cached.
    done = generate(
        fitFreeMemory(chosen ? *std::move(chosen) : lowerWithinBudget(program, options, *target),
                      free, reservedBytes, program, options, *target),
        *target);
  } else if (!done) {
    done = generate(*std::move(chosen), *target);
    cache.store(*done);
  }
  done->report.compileSeconds = watch.seconds();
  return *std::move(done);
}

} // namespace mw
