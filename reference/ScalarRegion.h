// Runs attention's scalar regions over a whole row of scores at a time.
#pragma once

#include "reference/Operations.h"
#include "reference/numerics/Attention.h"

namespace mw::reference {

/// Each scalar becomes a tensor with an element for each key, or with one if it is the same for
/// all.
class ScalarRegion {
public:
  ScalarRegion(Block &body, ArrayRef<Lettered> extras);

  /// What the region yields along `row`. A mask takes no scores.
  HostTensor operator()(const ScoreRow &row, const HostTensor &scores = {}) const;

private:
  /// Computes one value. Values are numbered in order: the arguments, and then the ops' results.
  using Step = std::function<HostTensor(const ScoreRow &, ArrayRef<HostTensor> earlier)>;
  static Step stepFor(Operation *op, const DenseMap<Value, size_t> &numbers);

  bool takesScores;
  std::vector<Step> steps;
  size_t yielded;
};

} // namespace mw::reference
