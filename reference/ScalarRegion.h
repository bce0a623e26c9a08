// Runs attention's scalar regions over a whole row of scores at a time.
#pragma once

#include "reference/Operations.h"
#include "reference/numerics/Scores.h"

namespace mw::reference {

/// Each scalar becomes a tensor with an element for each key, or with one if it is the same for
/// all.
class ScalarRegion : public RowFunction {
public:
  ScalarRegion(Block &body, ArrayRef<Lettered> extras);

  HostTensor apply(const ScoreRow &row, const HostTensor &scores) const override;
  Gradients pullBack(const ScoreRow &row, const HostTensor &scores,
                     const HostTensor &gradient) const override;

private:
  /// Computes one value. Values are numbered in order: the arguments, and then the ops' results.
  struct Step {
    std::function<HostTensor(const ScoreRow &, ArrayRef<HostTensor> operands)> compute;
    /// Of an elementwise op.
    StringRef name;
    SmallVector<size_t, 3> operands;
  };
  using Values = SmallVector<HostTensor, 16>;

  static Step stepFor(Operation *op, const DenseMap<Value, size_t> &numbers);
  static SmallVector<HostTensor, 3> operandsOf(const Step &step, const Values &values);
  Values computeAll(const ScoreRow &row, const HostTensor &scores) const;

  bool takesScores;
  size_t extraCount;
  /// One for each value but the scores.
  std::vector<Step> steps;
  size_t yielded;
};

} // namespace mw::reference
