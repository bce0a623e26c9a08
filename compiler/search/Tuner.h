// Looks for the fastest choices that fit a budget on one mesh. It serves both `--memory` and
// `plan`.
#pragma once

#include "compiler/search/Trials.h"

namespace mw {

/// What a search may change, beyond making the token block smaller. What the user's options fix
/// always stays.
struct SearchSpace {
  bool rules = false;
  /// Whether the program has a backward pass, and so a rematerialisation policy.
  bool remat = false;
  bool microBatches = false;
  bool largerTokenBlocks = false;
  /// The forms to try where attention is sharded along the length.
  std::vector<AttentionForm> attention{AttentionForm::Ring};

  /// The rows of all micro-batches together.
  int64_t batch = 1;
  /// The layers that stages would divide, if their interleaving is to be chosen, and the experts.
  int64_t layers = 1, experts = 1;
  /// Whether it is prefill or decoding, which have their own presets of rules.
  bool isServing = false;
};

/// The user's choices, and the fastest of those that are left open. The mesh is not filled in.
Choices defaultChoices(const CompileOptions &options, const SearchSpace &space);

/// Those that fit by their estimated times, and then the others by their peaks. So a budget of 0
/// asks for the leanest. Both have reports.
bool isBetter(const Trial &one, const Trial &other, int64_t budget);

/// What it finds depends only on what it is told, so the tuners of several meshes may run at once.
class Tuner {
public:
  Tuner(Trials &trials, const SearchSpace &space, int64_t budget, Shape mesh)
      : trials(trials), given(trials.options()), space(space), budget(budget),
        mesh(std::move(mesh)) {}

  /// Tries the choices of `like`, which may be of another mesh, and makes them leaner in large
  /// steps until they fit or take longer than `bound`.
  void start(const Choices &like, double bound, int onThread = 0);
  /// Changes one choice at a time for as long as that helps. `start` has found a program.
  void tune(int onThread = 0);

  /// Null while no choices have suited the program.
  const Trial *best() const { return leader; }
  bool fits() const { return leader && fits(*leader); }
  bool isTuned() const { return leader == tuned; }
  /// Why the first choices did not suit it.
  const std::string &obstacle() const { return own.front()->obstacle; }

private:
  const Trial &lower(const Choices &choices);
  bool fits(const Trial &trial) const { return trial.report && trial.report->peakBytes <= budget; }
  double timeToBeat() const;
  int64_t sizeOf(StringRef axis) const { return trials.sizeOf(mesh, axis); }
  int64_t rowShardsOf(const Shape &sizes) const;
  /// The leader's choices, with a token block that was only made small to fit left open again.
  Choices leadingChoices() const;

  std::vector<int64_t> microBatchCounts() const;
  std::vector<int64_t> interleavings() const;
  int64_t microBatchesToFit(const Trial &trial) const;
  const Trial &fitByMicroBatches(Choices choices, double bound);
  void tryFewerMicroBatches(const Trial *from);

  void tryPolicies();
  void tryPipelines();
  void tryLayouts();
  std::vector<const Trial *> fasterPrograms() const;
  void fitFasterPrograms();
  void fitTokenBlock(Choices choices, int64_t limit);

  Trials &trials;
  const CompileOptions &given;
  const SearchSpace &space;
  int64_t budget;
  Shape mesh;
  int thread = 0;
  std::vector<const Trial *> own;
  const Trial *leader = nullptr, *tuned = nullptr;
};

} // namespace mw
