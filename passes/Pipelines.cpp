#include "passes/Pipelines.h"

#include "machine/MachineFile.h"
#include "passes/Passes.h"
#include "support/Error.h"

#include "mlir/Pass/PassRegistry.h"

namespace mw {

static void addToFunction(OpPassManager &manager, std::unique_ptr<Pass> pass) {
  manager.addNestedPass<func::FuncOp>(std::move(pass));
}

void buildFlattenPipeline(OpPassManager &manager) {
  manager.addPass(createInline());
  // This comes before normalisation, which takes softmax apart.
  addToFunction(manager, createRecogniseAttention());
  addToFunction(manager, createRecogniseRaggedDots());
}

void buildNormalisePipeline(OpPassManager &manager) {
  addToFunction(manager, createNormalise());
  addToFunction(manager, createNameAxes());
}

void buildDifferentiatePipeline(OpPassManager &manager, const PipelineOptions &options) {
  addToFunction(manager, createAssignStages({options.interleave, options.microBatches}));
  // The backward pass is made of ordinary ops, so later passes shard it like the forward pass.
  addToFunction(manager, createDifferentiate({toString(options.remat).str()}));
}

void buildShardPipeline(OpPassManager &manager, const PipelineOptions &options) {
  addToFunction(manager, createMarkTokens());
  addToFunction(manager, createPropagate());
  // A form of attention may reorder the tokens, so it is chosen before the shardings are final.
  std::string form = options.attention ? toString(*options.attention).str() : "auto";
  addToFunction(manager, createChooseAttention({form, options.attentionBlock}, options.machine));
  addToFunction(manager, createInsertReshards());
  if (options.isForXla)
    addToFunction(manager, createPlainBoundary());
  if (options.verifiesShardings)
    addToFunction(manager, createVerifyShardings());
}

void buildPartitionPipeline(OpPassManager &manager, const PipelineOptions &options) {
  // Splitting a collective pays only where links transfer while the cores compute.
  const Machine &machine = options.machine;
  bool overlaps = machine.hasOwnLinks();

  addToFunction(manager, createPartition(machine, /*isForAccelerators=*/overlaps ||
                                                      options.collectives || options.isForXla));

  // Loops over parts of the local shards: to bound memory, and to overlap collectives with matmuls.
  if (overlaps)
    addToFunction(manager, createSplitGathers(machine));
  addToFunction(manager, createBlockTokens({options.tokenBlock}));
  addToFunction(manager, createDispatchExperts(
                             {options.experts ? toString(*options.experts).str() : "auto",
                              options.tokenBlock > 0 ? options.tokenBlock : kDefaultTokenBlock},
                             machine));
  if (overlaps)
    addToFunction(manager, createSplitSums(machine));
  addToFunction(manager, createScheduleStages());
}

void buildSchedulePipeline(OpPassManager &manager, const PipelineOptions &options) {
  addToFunction(manager, createFuse());
  addToFunction(manager, createOverlap());
  // Groups are made before the machine's times move anything, so that they are alike on any mesh.
  if (options.collectives)
    addToFunction(manager,
                  createGroupCollectives({options.collectives == CollectiveMode::Ordered}));
  if (options.machine.hasOwnLinks())
    addToFunction(manager, createAllowForLinks(options.machine));
  addToFunction(manager, createInsertCopies());
  if (options.canShareLaunch)
    addToFunction(manager, createGroupKernels(options.canShareLaunch));
}

void buildDevicePipeline(OpPassManager &manager, const PipelineOptions &options) {
  buildPartitionPipeline(manager, options);
  buildSchedulePipeline(manager, options);
}

static void buildLowerPipeline(OpPassManager &manager, const PipelineOptions &options) {
  buildFlattenPipeline(manager);
  buildNormalisePipeline(manager);
  buildDifferentiatePipeline(manager, options);
  buildShardPipeline(manager, options);
  buildDevicePipeline(manager, options);
}

//===------------------------------------------------------------------------------------------===//
// Registration
//===------------------------------------------------------------------------------------------===//

namespace {

using ErrorHandler = function_ref<LogicalResult(const Twine &)>;

/// `PipelineOptions` as text: `--mw-lower-pipeline="attention=ring token-block=512"`.
struct PipelineFlags : PassPipelineOptions<PipelineFlags> {
  using Description = llvm::cl::desc;

  Option<std::string> remat{*this, "remat", Description("The rematerialisation policy"),
                            llvm::cl::init("none")};
  Option<std::string> attention{*this, "attention", Description("The form of attention"),
                                llvm::cl::init("auto")};
  Option<int64_t> block{*this, "block", Description("The keys that attention takes at a time"),
                        llvm::cl::init(PipelineOptions().attentionBlock)};
  Option<int64_t> tokenBlock{*this, "token-block",
                             Description("The most tokens in a block, or 0 for all"),
                             llvm::cl::init(kDefaultTokenBlock)};
  Option<std::string> machine{*this, "machine", Description("A machine's name, or its JSON file")};

  LogicalResult read(PipelineOptions &options, ErrorHandler fail) const {
    std::optional<Recomputation> policy = parseRecomputation(remat);
    if (!policy)
      return fail("remat: '" + remat.getValue() + "' is not a rematerialisation policy");
    options.remat = *policy;
    options.attention = parseAttentionForm(attention);
    if (!options.attention && attention != "auto")
      return fail("attention: '" + attention.getValue() + "' is not a form of attention");
    if (block < 1 || tokenBlock < 0)
      return fail("block must be at least 1, and token-block at least 0");
    options.attentionBlock = block;
    options.tokenBlock = tokenBlock;
    try {
      if (!machine.empty())
        options.machine = findMachine(machine);
    } catch (const InputError &error) {
      return fail(error.what());
    }
    return success();
  }
};

} // namespace

static void registerPipeline(StringRef name, StringRef summary, void (*build)(OpPassManager &)) {
  PassPipelineRegistration<>(name, summary, build);
}

static void registerPipeline(StringRef name, StringRef summary,
                             void (*build)(OpPassManager &, const PipelineOptions &)) {
  auto parseAndBuild = [build](OpPassManager &manager, StringRef text, ErrorHandler fail) {
    PipelineFlags flags;
    PipelineOptions options;
    if (failed(flags.parseFromString(text)) || failed(flags.read(options, fail)))
      return failure();
    build(manager, options);
    return success();
  };
  registerPassPipeline(name, summary, parseAndBuild,
                       [](auto describe) { describe(PipelineFlags()); });
}

void registerPipelines() {
  registerPipeline("mw-flatten-pipeline", "Inlines calls, and recognises attention",
                   buildFlattenPipeline);
  registerPipeline("mw-normalise-pipeline", "Normalises the ops, and names the axes",
                   buildNormalisePipeline);
  registerPipeline("mw-differentiate-pipeline", "Adds the backward pass",
                   buildDifferentiatePipeline);
  registerPipeline("mw-shard-pipeline", "Gives every value a sharding", buildShardPipeline);
  registerPipeline("mw-partition-pipeline", "Leaves what one device runs", buildPartitionPipeline);
  registerPipeline("mw-schedule-pipeline", "Fuses ops into kernels, and orders them",
                   buildSchedulePipeline);
  registerPipeline("mw-device-pipeline", "Partitions, fuses and schedules for one device",
                   buildDevicePipeline);
  registerPipeline("mw-lower-pipeline", "Runs all the other pipelines, as the compiler does",
                   buildLowerPipeline);
}

} // namespace mw
