// What a program will cost and why, or what a run of it did cost. Figures are those of the busiest
// device, for one execution.
#pragma once

#include "compiler/report/Illustrations.h"
#include "runtime/Instance.h"

namespace mw {

struct Report {
  struct Memory {
    int64_t weights = 0, gradients = 0, optimizer = 0, kvCache = 0, activations = 0;
  };
  /// A buffer that is live at the peak.
  struct Buffer {
    int64_t bytes;
    std::string type, what;
  };
  struct Traffic {
    std::string kind;
    std::vector<std::string> axes;
    int64_t count, sentBytes;
    std::string location, cause;
  };
  struct Attention {
    std::string form;
    int64_t block;
    /// "queries on [sp zigzag], keys on [sp zigzag]".
    std::string layout, location;
    /// "causal, window 128".
    std::string mask;
    /// The busiest device's arithmetic over the mean, under the data of the inputs. 0 if that is
    /// not known.
    double imbalance = 0;
  };
  /// A loop that takes the tokens of an MLP or of a loss a block at a time.
  struct Block {
    int64_t tokens, tripCount;
    std::string location;
  };
  /// One journey of rows to sharded experts, and back.
  struct Dispatch {
    std::string form;
    /// In one round.
    int64_t rows;
    std::string location;
  };
  /// The tokens of one execution, if the program takes `input_ids`.
  struct Batch {
    int64_t rows = 0, length = 0;
  };
  struct Pipeline {
    PipelineSchedule schedule;
    std::string location;
  };
  /// Estimated seconds, by what the kernels spend them on.
  struct Estimate {
    double compute = 0, memory = 0, exposed = 0;
    /// The time in which the busiest stage of a pipeline waits for the others.
    double bubble = 0;
    /// All the time that collectives are in flight, of which `exposed` is not hidden by kernels.
    double communication = 0;

    /// The arithmetic, rematerialisation included, as a fraction of the machine's peak rate.
    double utilisation = 0;
    /// The same for only the arithmetic that the model needs, without recomputation or padding.
    double mfu = 0;
    /// Whether the machine has not been compared with published steps on so many devices.
    bool isExtrapolated = false;
    /// Empty for the nominal machine, whose times are not shown.
    std::string machine;

    double seconds() const { return compute + memory + exposed + bubble; }
    /// The largest of those parts.
    const char *bound() const {
      if (bubble > std::max({compute, memory, exposed}))
        return "bubble";
      return exposed > std::max(compute, memory) ? "communication"
             : memory > compute                  ? "memory"
                                                 : "compute";
    }
  };
  /// Something that the user may want to change, and the bytes involved.
  struct Advice {
    std::string kind, text;
    int64_t bytes = 0;
  };
  /// What the program would cost under other choices.
  struct Alternative {
    std::string remat;
    int64_t tokenBlock, peakBytes;
    /// Its estimated time over that of the program as chosen.
    double relativeTime;
  };
  /// One outcome of a rule, and the tensors for which it had that outcome.
  struct RuleUse {
    std::string rule;
    bool fired;
    std::string note;
    std::vector<std::string> tensors;
  };

  Mesh mesh;
  std::string target;
  DType dtype = DType::F32;
  int64_t parameters = 0;
  Batch batch;

  int64_t peakBytes = 0;
  Memory memory;
  std::vector<Buffer> largestBuffers;

  int64_t flops = 0;
  /// As `countLaunches` counts them.
  int64_t launches = 0;
  /// Predicted reads and writes of memory: by all kernels and copies, and by those that multiply no
  /// matrices.
  int64_t memoryTrafficBytes = 0, pointwiseTrafficBytes = 0;
  int64_t sentBytes = 0;
  std::vector<Traffic> collectives;
  std::vector<Attention> attention;
  /// Of those that were written as einsum, softmax, einsum. The notes say why one was missed.
  int64_t attentionsRewritten = 0, attentionsMissed = 0;
  std::vector<RuleUse> rules;
  std::vector<std::string> notes;
  std::vector<Advice> advice;

  /// The choices, as their flags take them. There is no `remat` without a backward pass.
  std::string remat;
  int64_t tokenBlock = 0;
  std::vector<Block> blocks;
  std::vector<Pipeline> pipelines;
  /// If there are any, predicted arithmetic, bytes and times are for balanced routing.
  std::vector<Dispatch> experts;
  Estimate estimate;
  std::vector<Alternative> sweep;
  /// If the peak exceeds the budget: changes of the flags under which it would not.
  std::vector<std::string> remedies;

  /// Only if they were asked for.
  Illustrations illustrations;

  /// Only after a run.
  std::optional<double> compileSeconds;
  std::vector<double> seconds;
  /// Whether a simulator replaced the GPU, so that the times mean nothing.
  bool simulated = false;

  /// An estimate, for all devices together.
  double tokensPerSecond() const {
    return static_cast<double>(batch.rows * batch.length) / estimate.seconds();
  }
  double tokensPerSecondOfDevice() const {
    return tokensPerSecond() / static_cast<double>(mesh.deviceCount());
  }

  /// XLA allocates by itself, so memory is an estimate until a run. That measures only memory and
  /// time.
  bool runsOnXla() const { return target == "xla"; }
  bool estimatesMemory() const { return runsOnXla() && seconds.empty(); }

  /// Sets the collectives and their bytes from how often each transfer is started.
  void tally(const Executable &executable, std::span<const int64_t> transferCounts);
  /// Replaces the predictions by a run's measurements.
  void record(const Executable &executable, const RunRecord &run);
};

/// How often one run starts each transfer, on the stage that sends the most.
std::vector<int64_t> countTransfers(const Executable &executable);

} // namespace mw
