// One row of scores with a few keys, in random numbers. Two formulas that agree on such rows are
// the same function, however a framework has arranged their terms.
#pragma once

#include "passes/normalise/recognise/ScoreRegion.h"

#include <random>

namespace mw::recognise {

class RowSample {
public:
  static constexpr int kKeys = 5;

  /// Each scalar that does not depend on the region or on `given`, such as a mask, is drawn as a
  /// whole.
  RowSample(ScalarGraph &graph, const ScoreRegion &region, Value given, uint64_t seed)
      : graph(graph), region(region), given(given), random(seed) {}

  /// A scalar of the graph at one key. It is NaN for an op that has no rule here.
  double at(Value scalar, int key);
  /// The derivative of `scalar` by the leaf `by`, at one key, with all reductions over the keys
  /// held fixed.
  double slope(Value scalar, Value by, int key);

private:
  double compute(Value scalar, int key);
  double reduce(ReduceOp op, const View &result, int key);
  double draw(Value scalar, int key);
  bool isDrawn(Value scalar) const;

  ScalarGraph &graph;
  const ScoreRegion &region;
  Value given;
  std::mt19937_64 random;
  /// The leaves, which include the reductions, and all other scalars.
  DenseMap<std::pair<Value, int>, double> leaves, known;
};

} // namespace mw::recognise
