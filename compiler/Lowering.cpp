#include "compiler/Lowering.h"

#include "codegen/cpu/CpuTarget.h"
#include "codegen/cuda/CudaTarget.h"
#include "compiler/Advice.h"
#include "compiler/ComputeType.h"
#include "compiler/Diagnostics.h"
#include "compiler/Estimate.h"
#include "compiler/Illustrate.h"
#include "ir/Program.h"
#include "passes/Passes.h"
#include "passes/reshard/ShardedType.h"
#include "support/Error.h"

#include "mlir/Pass/PassManager.h"

namespace mw {
namespace {

template <typename Op>
int64_t count(func::FuncOp function) {
  int64_t found = 0;
  function.walk([&](Op) { ++found; });
  return found;
}

/// A copy of a program on its way through the passes, which is verified after each.
class Pipeline {
public:
  explicit Pipeline(ModuleOp program, bool verifies = true)
      : diagnostics(program.getContext()), module(program.clone()), verifies(verifies) {}

  template <typename... Passes>
  void run(Passes... passes) {
    PassManager manager(module->getContext(), ModuleOp::getOperationName(),
                        OpPassManager::Nesting::Implicit);
    manager.enableVerifier(verifies);
    (manager.addPass(std::move(passes)), ...);
    diagnostics.check(manager.run(*module));
  }

  /// Gives the number of attentions that it recognised.
  int64_t flatten() {
    run(createInline());
    int64_t written = count<AttentionOp>(entry());
    run(createRecogniseAttention());
    return count<AttentionOp>(entry()) - written;
  }
  func::FuncOp entry() { return getEntry(*module); }

  Diagnostics diagnostics;
  OwningOpRef<ModuleOp> module;
  bool verifies;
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

} // namespace

std::unique_ptr<Target> createTarget(const CompileOptions &options) {
  return options.target == "cuda" ? createCudaTarget(options.arch, options.allowsTf32)
                                  : createCpuTarget(options.arch);
}

Lowering lower(ModuleOp program, const CompileOptions &options, const Target &target) {
  Report report{.target = target.platform().target, .dtype = getComputeType(program)};
  Pipeline pipeline(program, options.verifies);
  report.notes = place(*pipeline.module, options.placement);
  report.mesh = getMesh(*pipeline.module);

  // What the program computes.
  report.attentionsRewritten = pipeline.flatten();
  report.attentionsMissed = llvm::count_if(
      pipeline.diagnostics.notes(), [](StringRef note) { return note.contains(kMissedAttention); });
  pipeline.run(createNormalise(), createNameAxes());
  report.rules = describeRules(pipeline.entry());
  if (count<GradientOp>(pipeline.entry()) > 0) {
    report.remat = options.remat == "auto" ? "none" : options.remat;
    pipeline.run(createDifferentiate({report.remat}));
  }

  // Where each tensor lies.
  pipeline.run(createPropagate(),
               createChooseAttention(
                   {options.attention, options.block > 0 ? options.block : target.attentionBlock()},
                   options.machine),
               createInsertReshards());
  if (options.verifies)
    pipeline.run(createVerifyShardings());
  OwningOpRef<ModuleOp> sharded = pipeline.module->clone();
  report.attention = describeAttention(getEntry(*sharded));
  if (report.attention.empty() && options.attention != "auto")
    throw InputError("--attention " + options.attention + ": the program has no attention" +
                     (pipeline.diagnostics.notes().empty()
                          ? ""
                          : "\n" + llvm::join(pipeline.diagnostics.notes(), "\n")));
  Executable executable = declare(getEntry(*sharded));
  executable.platform = target.platform();

  // What one device does, and in which memory.
  report.tokenBlock = options.tokenBlock.value_or(kDefaultTokenBlock);
  if (const Machine &machine = options.machine; machine.hasOwnLinks())
    pipeline.run(createPartition(), createSplitGathers(machine),
                 createBlockTokens({report.tokenBlock}), createSplitSums(machine), createFuse(),
                 createOverlap(), createAllowForLinks(machine));
  else
    pipeline.run(createPartition(), createBlockTokens({report.tokenBlock}), createFuse(),
                 createOverlap());
  pipeline.run(createInsertCopies());
  KernelTable kernels(pipeline.entry(), target);
  MemoryPlan memory(pipeline.entry(),
                    [&](KernelOpInterface op) { return kernels.planOf(op).kernel.sharedBytes; });
  assemble(pipeline.entry(), kernels, memory, executable);

  // What that costs.
  LaunchFlops flops = predictFlops(pipeline.entry(), kernels, getEntry(*sharded));
  report.flops = totalFlops(flops);
  report.estimate = estimateTime(pipeline.entry(), flops, options.machine, report.dtype);
  report.blocks = describeBlocks(pipeline.entry());
  report.tally(executable, countTransfers(executable));
  predictMemory(executable, getEntry(*sharded), memory, options.threads, report);
  adviseOnTensors(executable, getEntry(*sharded), report);
  if (options.illustrates)
    report.illustrations = illustrate(executable, getEntry(*sharded), memory);
  llvm::append_range(report.notes, pipeline.diagnostics.notes());
  return {{std::move(executable), std::move(report)},
          std::move(pipeline.module),
          kernels.kernels().vec()};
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
