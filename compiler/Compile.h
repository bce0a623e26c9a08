// From a program as it was imported to an executable that fits, and its report.
#pragma once

#include "compiler/Placement.h"
#include "compiler/report/Compilation.h"
#include "machine/Machine.h"

namespace mw {

struct CacheOptions {
  std::filesystem::path folder;
  int64_t bytes = int64_t{1} << 30;

  /// From MESHWRIGHT_CACHE and MESHWRIGHT_CACHE_SIZE. Nothing if the first is "off".
  static std::optional<CacheOptions> fromEnvironment();

  /// The folder holds code that will be run, so nobody else may write there.
  void create() const;
};

struct CompileOptions {
  PlacementOptions placement;
  /// One of `kAttentionForms`, or "auto".
  std::string attention = "auto";
  /// 0 leaves it to the compiler.
  int64_t block = 0;
  /// One of `kRecomputations`, or "auto".
  std::string remat = "auto";
  /// The most tokens that an MLP or a loss takes at a time, or 0 for all. By default it is chosen.
  std::optional<int64_t> tokenBlock;
  /// Whether `plan` also reports what other choices would cost.
  bool sweep = false;
  /// Whether the report gets what a page draws.
  bool illustrates = false;
  /// Whether the program is verified after each pass. A search that generates no code need not.
  bool verifies = true;
  /// Whose estimated times decide between choices.
  Machine machine = Machine::nominal();
  /// The budget of each device, in bytes.
  std::optional<int64_t> memory;
  std::string target = "cpu", arch;
  bool allowsTf32 = false;
  /// In this process. 0 means all cores.
  int threads = 0;
  std::optional<CacheOptions> cache;
};

/// Stops before code generation, so the executable has no library. Throws an InputError.
Compilation plan(ModuleOp program, const CompileOptions &options);

/// The program that each device would run, as kernels and collectives. This text is not stable.
std::string printDeviceProgram(ModuleOp program, const CompileOptions &options);

/// Compiles for whichever machine is to run it. Throws an InputError, or a RunError if the program
/// does not fit the budget.
Compilation build(ModuleOp program, const CompileOptions &options);

/// Compiles for this job's machines. Throws an InputError, or a RunError if the program does not
/// fit the budget or the free memory, of which `reservedBytes` are spoken for.
Compilation compile(ModuleOp program, const CompileOptions &options, int64_t reservedBytes = 0);

/// Throws a RunError, which shows what is live at the peak, if the program exceeds the budget.
void requireWithinBudget(const Report &report, const CompileOptions &options);

/// A copy of `program` in one function, with its attentions recognised.
OwningOpRef<ModuleOp> flatten(ModuleOp program);

/// The same, normalised, and with a backward pass in place of each mw.gradient.
OwningOpRef<ModuleOp> differentiate(ModuleOp program);

} // namespace mw
