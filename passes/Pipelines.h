// The passes in the order in which the compiler runs them. `meshwright-opt` runs the same
// pipelines, by the names given here.
#pragma once

#include "machine/Machine.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/differentiate/Recomputation.h"
#include "passes/experts/ExpertForm.h"

#include "mlir/Pass/PassManager.h"

namespace mw {

/// The most tokens in a block, unless memory is short. A matmul of more rows is no faster.
constexpr int64_t kDefaultTokenBlock = 2048;

/// The pipelines' result is a pure function of the program, its mesh and rules, and these.
struct PipelineOptions {
  Recomputation remat = Recomputation::None;
  /// Unless it is given, each attention gets the form that is estimated to be fastest.
  std::optional<AttentionForm> attention;
  /// The keys that attention takes at a time.
  int64_t attentionBlock = 96;
  /// Unless it is given, rows reach sharded experts in the form that is estimated to be faster.
  std::optional<ExpertForm> experts;
  /// The most tokens that an MLP or a loss takes at a time, or 0 for all.
  int64_t tokenBlock = kDefaultTokenBlock;
  /// The chunks of layers that each stage of a pipeline holds.
  int64_t interleave = 1;
  /// Into how many a pipeline splits the rows, where the program has no loop over them. 0 chooses.
  int64_t microBatches = 0;
  /// The machine whose estimated times decide the passes' choices.
  Machine machine = Machine::nominal();
  /// Set if the program is for GPUs.
  std::optional<CollectiveMode> collectives;
  /// If set, the kernels for which it holds may be grouped.
  std::function<bool(KernelOpInterface)> canShareLaunch;
  /// Whether XLA will run the program, and so must be able to shard its arguments and results.
  bool isForXla = false;
  bool verifiesShardings = true;
};

// Each of these takes a manager of the module, and goes on where the one before it ends.

/// `mw-flatten-pipeline`: leaves one function, whose attentions are `mw.attention`.
void buildFlattenPipeline(OpPassManager &manager);

/// `mw-normalise-pipeline`: leaves the fewest kinds of op, with logical names on the arguments.
void buildNormalisePipeline(OpPassManager &manager);

/// `mw-differentiate-pipeline`: divides the layers among the stages, and replaces each
/// `mw.gradient` by its backward pass.
void buildDifferentiatePipeline(OpPassManager &manager, const PipelineOptions &options);

/// `mw-shard-pipeline`: puts a sharding in every type, with reshards where two disagree.
void buildShardPipeline(OpPassManager &manager, const PipelineOptions &options);

/// `mw-partition-pipeline`: leaves what one device runs, as ops on local shards and collectives.
void buildPartitionPipeline(OpPassManager &manager, const PipelineOptions &options);

/// `mw-schedule-pipeline`: makes kernels of those ops, and orders them.
void buildSchedulePipeline(OpPassManager &manager, const PipelineOptions &options);

/// `mw-device-pipeline`: the last two together.
void buildDevicePipeline(OpPassManager &manager, const PipelineOptions &options);

/// Registers those, and `mw-lower-pipeline`, which is all of them.
void registerPipelines();

} // namespace mw
