// The compiler's options.
#pragma once

#include "compiler/Placement.h"
#include "passes/Pipelines.h"
#include "passes/experts/ExpertForm.h"

#include <filesystem>

namespace mw {

class TensorFile;

struct CacheOptions {
  std::filesystem::path folder;
  int64_t bytes = int64_t{1} << 30;

  /// From MESHWRIGHT_CACHE and MESHWRIGHT_CACHE_SIZE. Nothing if the first is "off".
  static std::optional<CacheOptions> fromEnvironment();

  /// The folder holds code that will be run, so only its owner may write there.
  void create() const;
};

/// A shipped machine, a JSON file, or "host", which is measured with `threads`. Throws an
/// InputError.
Machine machineNamed(const std::string &name, int threads,
                     const std::optional<CacheOptions> &cache);

enum class Backend : uint8_t { Cpu, Cuda, Xla };

/// The spellings of `--target`, in the order of the enumeration.
constexpr std::array kBackends{"cpu", "cuda", "xla"};

/// The declared options decide the compiled program, so each is part of the cache's key. Those that
/// are absent are left to the compiler.
struct CompileOptions {
  PlacementOptions placement;
  std::optional<AttentionForm> attention;
  std::optional<int64_t> block;
  std::optional<ExpertForm> experts;
  /// 0 takes all tokens at once.
  std::optional<int64_t> tokenBlock;
  /// The most tokens in a block unless memory is short. An accelerator needs more to be kept busy.
  int64_t defaultTokenBlock() const;
  std::optional<Recomputation> remat;
  std::optional<int64_t> interleave, microBatches;
  std::optional<int64_t> memory;
  Machine machine = Machine::nominal();
  Backend target = Backend::Cpu;
  std::optional<CollectiveMode> collectives;
  bool allowsTf32 = false;
  std::string arch;
  /// The text of a table of attention's tilings on a GPU.
  std::optional<std::string> tilings;
  bool sourceOnly = false;

  /// In this process. 0 means all cores.
  int threads = 0;
  std::optional<CacheOptions> cache;
  /// Whether `plan` also reports what other choices would cost.
  bool sweep = false;
  /// Whether the report gets the illustrations of an HTML page.
  bool illustrates = false;
  /// If it is given, the report follows masks through their data. It does not change the program.
  const TensorFile *inputs = nullptr;
  /// Whether the program is verified after each pass. A search, which generates no code, skips
  /// that.
  bool verifies = true;

  void declare(auto option) {
    placement.declare(option);
    option(attention,
           Flag{"attention", "FORM",
                "auto, standard, blockwise, ring, all-gather, ulysses, hybrid or split-kv; for "
                "check, all"},
           readAttention);
    option(block, Flag{"block", "N", "The keys that attention takes at a time (default: chosen)"},
           &Setting::count);
    option(experts,
           Flag{"experts", "FORM", "How rows reach sharded experts: auto, gather or all-to-all"},
           readExperts);
    option(tokenBlock,
           Flag{"token-block", "N",
                "The tokens that an MLP or the loss takes at a time, or none or auto"},
           readTokenBlock);
    option(
        remat,
        Flag{"remat", "POLICY",
             "What the backward pass rematerialises: auto, none, mlp, attention, matmuls or full"},
        readRemat);
    option(interleave,
           Flag{"interleave", "N",
                "The chunks of layers that each stage of a pipeline holds (default 1)"},
           readInterleave);
    option(microBatches,
           Flag{"micro-batches", "N",
                "Into how many a pipeline splits the rows, outside training (default: chosen)"},
           &Setting::count);
    option(memory,
           Flag{"memory", "SIZE",
                "The budget of each device, such as 16GiB. What is auto is chosen to fit"},
           &Setting::bytes);
    option(machine,
           Flag{"machine", "NAME",
                "What to estimate times for, and to fit: h100, tpu-v5e, host, a JSON file"},
           [this](const Setting &name) { return machineNamed(name.text(), threads, cache); });
    option(target, Flag{"target", "TARGET", "cpu (the default), cuda, or xla for JAX's devices"},
           readTarget);
    option(collectives,
           Flag{"collectives", "MODE",
                "On GPUs: native (the default) for NCCL's own reductions, or ordered for sums in a "
                "fixed order"},
           readCollectives);
    option(allowsTf32, Flag{"tf32", nullptr, "Let a GPU round the operands of f32 matmuls to TF32"},
           &Setting::isOn);
    option(arch,
           Flag{"arch", "NAME",
                "What to generate code for, such as x86-64-v3, sm_90, or for xla tpu (default: "
                "this machine)"},
           &Setting::text);
    option(tilings,
           Flag{"tilings", "FILE",
                "A table of attention's tilings on a GPU, to use before the shipped one"},
           readTilings);
    option(sourceOnly,
           Flag{"source-only", nullptr,
                "Leave a GPU's kernels as source, for scripts/gpu-check to compile elsewhere"},
           &Setting::isOn);
  }

  static std::optional<AttentionForm> readAttention(const Setting &setting);
  static std::optional<ExpertForm> readExperts(const Setting &setting);
  static std::optional<int64_t> readTokenBlock(const Setting &setting);
  static std::optional<Recomputation> readRemat(const Setting &setting);
  static int64_t readInterleave(const Setting &setting);
  static Backend readTarget(const Setting &setting);
  static std::string readTilings(const Setting &setting);
  static CollectiveMode readCollectives(const Setting &setting);

  /// How collectives will run, if the target is a GPU.
  std::optional<CollectiveMode> gpuCollectives() const;
  /// The machine, told how collectives would run on it.
  Machine pricedMachine() const;
};

} // namespace mw
