// Looks for the fastest choices that fit a budget. `--memory` and `plan` differ only in the space.
#pragma once

#include "compiler/search/Trials.h"

namespace mw {

/// What a search may change, beyond making the token block smaller. What the user's options fix
/// always stays.
struct SearchSpace {
  /// Whether it chooses the rules. It chooses the mesh if the trials have mesh axes.
  bool rules = false;
  /// Whether the program has a backward pass, and so a rematerialisation policy.
  bool remat = false;
  bool microBatches = false;
  bool largerTokenBlocks = false;
  /// The forms to try where attention is sharded along the length.
  std::vector<AttentionForm> attention{AttentionForm::Ring};

  /// The rows of all micro-batches together.
  int64_t batch = 1;
  /// Whether it is prefill or decoding, which have their own presets of rules.
  bool isServing = false;
};

/// The user's choices, and the fastest of those that are left open. The mesh is not filled in.
Choices defaultChoices(const CompileOptions &options, const SearchSpace &space);

/// The best trial of each mesh that was tried: those that fit by their estimated times, and then
/// the others by their peaks. So a budget of 0 asks for the leanest.
///
/// It climbs from the best of `starts`. A step moves a prime factor from one mesh axis to another,
/// or changes one other choice, or makes a faster program fit. Throws an InputError if none of
/// `starts` suits the program.
std::vector<const Trial *> search(Trials &trials, const SearchSpace &space, int64_t budget,
                                  ArrayRef<Choices> starts);

} // namespace mw
