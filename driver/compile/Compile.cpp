#include "driver/compile/Compile.h"

#include "codegen/cpu/CpuTarget.h"
#include "driver/Diagnostics.h"
#include "driver/compile/Predict.h"
#include "driver/model/ComputeType.h"
#include "driver/report/Text.h"
#include "ir/Program.h"
#include "passes/Passes.h"
#include "passes/reshard/ShardedType.h"
#include "runtime/SystemMemory.h"
#include "support/Error.h"
#include "support/Quantity.h"

#include "mlir/Pass/PassManager.h"

#include <chrono>

namespace mw {
namespace {

/// A copy of a program on its way through the passes, which is verified after each.
class Pipeline {
public:
  explicit Pipeline(ModuleOp program)
      : diagnostics(program.getContext()), module(program.clone()) {}

  template <typename... Passes>
  void run(Passes... passes) {
    PassManager manager(module->getContext(), ModuleOp::getOperationName(),
                        OpPassManager::Nesting::Implicit);
    (manager.addPass(std::move(passes)), ...);
    diagnostics.check(manager.run(*module));
  }

  void flatten() { run(createInline(), createRecogniseAttention()); }
  func::FuncOp entry() { return getEntry(*module); }

  Diagnostics diagnostics;
  OwningOpRef<ModuleOp> module;
};

/// An executable that has only its mesh, and its arguments and results with their shardings.
Executable declare(func::FuncOp sharded) {
  Executable executable{getMesh(sharded)};
  for (auto [spec, value] : llvm::zip(getArgumentSpecs(sharded), sharded.getArguments()))
    executable.arguments.push_back({spec, shardingOf(value, executable.mesh)});
  for (auto [spec, value] :
       llvm::zip(getResultSpecs(sharded), sharded.front().getTerminator()->getOperands()))
    executable.results.push_back({spec, shardingOf(value, executable.mesh)});
  return executable;
}

/// Calls `finish` while the kernels' ops still exist.
Compilation lower(ModuleOp program, const CompileOptions &options, const Target &target,
                  function_ref<void(Compilation &, ArrayRef<NamedKernel>)> finish) {
  Report report{.target = "cpu", .dtype = getComputeType(program)};
  Pipeline pipeline(program);
  report.notes = place(*pipeline.module, options.placement);
  report.mesh = getMesh(*pipeline.module);

  // What the program computes.
  pipeline.flatten();
  pipeline.run(createNormalise());
  report.rules = describeRules(pipeline.entry());
  pipeline.run(createDifferentiate());

  // Where each tensor lies.
  pipeline.run(createPropagate(), createChooseAttention({options.attention, options.block}),
               createInsertReshards(), createVerifyShardings());
  OwningOpRef<ModuleOp> sharded = pipeline.module->clone();
  report.attention = describeAttention(getEntry(*sharded));
  if (report.attention.empty() && options.attention != "auto")
    throw InputError("--attention " + options.attention + ": the program has no attention" +
                     (pipeline.diagnostics.notes().empty()
                          ? ""
                          : "\n" + llvm::join(pipeline.diagnostics.notes(), "\n")));
  Executable executable = declare(getEntry(*sharded));

  // What one device does, and in which memory.
  pipeline.run(createPartition(), createFuse(), createOverlap(), createInsertCopies());
  KernelTable kernels(pipeline.entry(), target);
  MemoryPlan memory(pipeline.entry(),
                    [&](KernelOpInterface op) { return kernels.planOf(op).kernel.sharedBytes; });
  assemble(pipeline.entry(), kernels, memory, executable);

  report.flops = predictFlops(pipeline.entry(), kernels, getEntry(*sharded));
  report.tally(executable, countTransfers(executable));
  predictMemory(executable, memory, options.threads, report);
  llvm::append_range(report.notes, pipeline.diagnostics.notes());

  Compilation compilation{std::move(executable), std::move(report)};
  finish(compilation, kernels.kernels());
  return compilation;
}

void requireFreeMemory(const Report &report, int64_t reservedBytes) {
  int64_t devices = report.mesh.deviceCount(), free = availableMemory();
  if (report.peakBytes <= (free - reservedBytes) / devices)
    return;
  std::string need = formatBytes(report.peakBytes);
  if (devices > 1)
    need += " for each of " + std::to_string(devices) + " devices";
  if (reservedBytes > 0)
    need += ", and the reference about " + formatBytes(reservedBytes);
  throw RunError("the program needs " + need + ", but this machine has " + formatBytes(free) +
                 " free\n" + describeMemory(report));
}

} // namespace

void requireWithinBudget(const Report &report, const CompileOptions &options) {
  if (options.memory && report.peakBytes > *options.memory)
    throw RunError("the program needs " + formatBytes(report.peakBytes) +
                   " on each device, but --memory is " + formatBytes(*options.memory) + "\n" +
                   describeMemory(report));
}

Compilation plan(ModuleOp program, const CompileOptions &options) {
  return lower(program, options, *createCpuTarget(options.arch), [](auto &, auto) {});
}

Compilation compile(ModuleOp program, const CompileOptions &options, int64_t reservedBytes) {
  auto begin = std::chrono::steady_clock::now();
  std::unique_ptr<Target> target = createCpuTarget(options.arch);
  requireHostRuns(options.arch);
  return lower(program, options, *target, [&](Compilation &done, ArrayRef<NamedKernel> kernels) {
    requireWithinBudget(done.report, options);
    requireFreeMemory(done.report, reservedBytes);
    done.executable.library = target->generate(kernels);
    done.report.compileSeconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();
  });
}

OwningOpRef<ModuleOp> flatten(ModuleOp program) {
  Pipeline pipeline(program);
  pipeline.flatten();
  return std::move(pipeline.module);
}

OwningOpRef<ModuleOp> differentiate(ModuleOp program) {
  Pipeline pipeline(program);
  pipeline.flatten();
  pipeline.run(createNormalise(), createDifferentiate());
  return std::move(pipeline.module);
}

} // namespace mw
