#include "compiler/Lowering.h"

#include "codegen/cpu/CpuTarget.h"
#include "codegen/cuda/CudaTarget.h"
#include "codegen/xla/XlaTarget.h"
#include "compiler/Advice.h"
#include "compiler/ComputeType.h"
#include "compiler/Diagnostics.h"
#include "compiler/Estimate.h"
#include "compiler/GradientProgram.h"
#include "compiler/Illustrate.h"
#include "compiler/Notes.h"
#include "compiler/Totals.h"
#include "ir/Program.h"
#include "passes/Passes.h"
#include "passes/reshard/ShardedType.h"
#include "passes/stages/Stages.h"
#include "runtime/Launches.h"
#include "support/Error.h"

namespace mw {
namespace {

/// A copy of a program on its way through the pipelines.
struct WorkingCopy {
  Diagnostics diagnostics;
  OwningOpRef<ModuleOp> module;
  bool verifiesEachPass;

  explicit WorkingCopy(ModuleOp program, bool verifiesEachPass = true)
      : diagnostics(program.getContext()), module(program.clone()),
        verifiesEachPass(verifiesEachPass) {}

  /// Throws an InputError with the passes' errors.
  void run(auto buildPipeline, const auto &...options) {
    PassManager manager(module->getContext(), ModuleOp::getOperationName());
    manager.enableVerifier(verifiesEachPass);
    buildPipeline(manager, options...);
    diagnostics.check(manager.run(*module));
  }

  func::FuncOp entry() { return getEntry(*module); }
};

PipelineOptions pipelineOptions(const CompileOptions &options, const Target &target) {
  return {.remat = options.remat.value_or(Recomputation::None),
          .attention = options.attention,
          .attentionBlock = options.block.value_or(target.attentionBlock()),
          .experts = options.experts,
          .tokenBlock = options.tokenBlock.value_or(options.defaultTokenBlock()),
          .interleave = options.interleave.value_or(1),
          .microBatches = options.microBatches.value_or(0),
          .machine = options.pricedMachine(),
          .collectives = options.gpuCollectives(),
          .canShareLaunch = [&](KernelOpInterface op) { return target.canShareLaunch(op); },
          .isForXla = options.target == Backend::Xla,
          .verifiesShardings = options.verifies};
}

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

/// Fills in what only the program before differentiation shows.
void reportOnNormalised(func::FuncOp normalised, const PipelineOptions &options, Report &report) {
  auto countIn = [&](StringRef attribute) {
    auto count = normalised->getAttrOfType<IntegerAttr>(attribute);
    return count ? count.getInt() : 0;
  };
  report.attentionsRewritten = countIn(kAttentionsRewrittenAttr);
  report.attentionsMissed = countIn(kAttentionsMissedAttr);
  report.rules = describeRules(normalised);
  if (hasGradient(normalised))
    report.remat = toString(options.remat);
}

/// Assembles the device's program, and predicts its costs.
Lowering finish(OwningOpRef<ModuleOp> device, func::FuncOp sharded, Report report,
                const CompileOptions &options, const Target &target) {
  func::FuncOp fused = getEntry(*device);
  Executable executable = declare(sharded);
  executable.platform = target.platform();
  KernelTable kernels(fused, target);
  MemoryPlan memory(fused,
                    [&](KernelOpInterface op) { return kernels.planOf(op).kernel.sharedBytes; });
  assemble(fused, kernels, memory, executable);
  if (std::optional<CollectiveMode> mode = options.gpuCollectives())
    for (Transfer &transfer : executable.transfers)
      transfer.algorithm = chooseAlgorithm(transfer.collective, transfer.dtype, *mode);

  LaunchFlops flops = predictFlops(fused, kernels, sharded, options.inputs, report);
  report.flops = totalFlops(fused, flops);
  report.estimate = estimateTime(fused, sharded, flops, options.pricedMachine(), report.dtype);
  for (const Executable::Argument &argument : executable.arguments)
    if (const Shape &shape = argument.spec.shape;
        argument.spec.name == "input_ids" && shape.size() > 1)
      report.batch = {elementCount(shape) / shape.back(), shape.back()};
  report.launches = countLaunches(executable);
  report.blocks = describeBlocks(fused);
  report.pipelines = describePipelines(fused);
  predictTraffic(fused, kernels, report);
  report.tally(executable, countTransfers(executable));
  predictMemory(executable, sharded, memory, options.threads, report);
  adviseOnTensors(executable, sharded, report);
  if (options.illustrates)
    report.illustrations = illustrate(executable, sharded, memory);
  return {{std::move(executable), std::move(report)}, std::move(device), kernels.kernels().vec()};
}

} // namespace

std::unique_ptr<Target> createTarget(const CompileOptions &options) {
  if (options.target == Backend::Xla)
    return createXlaTarget(options.arch, options.allowsTf32, createCpuTarget(""));
  return options.target == Backend::Cuda
             ? createCudaTarget(options.arch,
                                {options.allowsTf32, options.tilings, options.sourceOnly})
             : createCpuTarget(options.arch);
}

Lowering lower(ModuleOp program, const CompileOptions &options, const Target &target) {
  PipelineOptions pipeline = pipelineOptions(options, target);
  Report report{.target = target.platform().target,
                .dtype = getComputeType(program),
                .notes = getNotes(program),
                .tokenBlock = pipeline.tokenBlock};
  WorkingCopy copy(program, options.verifies);
  llvm::append_range(report.notes, place(*copy.module, options.placement));
  report.mesh = getMesh(*copy.module);
  if (options.collectives == CollectiveMode::Native && options.target == Backend::Cpu)
    report.notes.emplace_back("--collectives native: on the CPU, sums are always in a fixed order");

  copy.run(buildFlattenPipeline);
  if (auto missed = copy.entry()->getAttrOfType<StringAttr>(kQuadraticAttr);
      missed && pipeline.attention > AttentionForm::Standard)
    throw InputError("--attention " + toString(*pipeline.attention).str() +
                     ": an attention would stay quadratic, at " + missed.str());
  copy.run(buildNormalisePipeline);
  reportOnNormalised(copy.entry(), pipeline, report);

  copy.run(buildDifferentiatePipeline, pipeline);
  if (pipeline.isForXla && !findStagedLoops(*copy.module).empty())
    throw InputError("--target xla cannot run a pipeline; give the devices of pp to another axis");
  copy.run(buildShardPipeline, pipeline);
  OwningOpRef<ModuleOp> sharded = copy.module->clone();
  report.attention = describeAttention(getEntry(*sharded));
  if (pipeline.attention && report.attention.empty())
    throw InputError("--attention " + toString(*pipeline.attention).str() +
                     ": the program has no attention" +
                     (copy.diagnostics.notes().empty() ? "" : "\n") +
                     llvm::join(copy.diagnostics.notes(), "\n"));

  copy.run(buildPartitionPipeline, pipeline);
  OwningOpRef<ModuleOp> unfused = target.takesUnfusedProgram() ? copy.module->clone() : nullptr;
  if (unfused)
    llvm::append_range(report.notes, target.describe(getEntry(*unfused)));
  copy.run(buildSchedulePipeline, pipeline);
  report.experts = describeExperts(copy.entry());
  if (options.experts &&
      (report.experts.empty() || report.experts.front().form != toString(*options.experts)))
    throw InputError(
        "--experts " + toString(*options.experts).str() + ": " +
        (report.experts.empty()
             ? "the program has no sharded experts; add an axis such as ep=2"
             : "the experts' devices all have the same tokens, so there are none to exchange"));
  llvm::append_range(report.notes, copy.diagnostics.notes());
  Lowering lowering =
      finish(std::move(copy.module), getEntry(*sharded), std::move(report), options, target);
  lowering.unfused = std::move(unfused);
  return lowering;
}

OwningOpRef<ModuleOp> flatten(ModuleOp program) {
  WorkingCopy copy(program);
  copy.run(buildFlattenPipeline);
  return std::move(copy.module);
}

OwningOpRef<ModuleOp> normalise(ModuleOp program) {
  WorkingCopy copy(program);
  copy.run(buildFlattenPipeline);
  copy.run(buildNormalisePipeline);
  return std::move(copy.module);
}

OwningOpRef<ModuleOp> differentiate(ModuleOp program) {
  WorkingCopy copy(*normalise(program));
  copy.run(buildDifferentiatePipeline, PipelineOptions());
  return std::move(copy.module);
}

} // namespace mw
