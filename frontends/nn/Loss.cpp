// Builds the loss from reductions and a gather, all of which work on a sharded vocabulary.
#include "frontends/nn/Loss.h"

namespace mw {

std::pair<Value, Value> tokenLosses(TensorBuilder &b, Value logits, Value labels) {
  Type wide = getAccumulatorType(elementOf(logits));
  Value targets = b.pad(labels, {0, -1}, shapeOf(labels), kIgnoredLabel);
  Value isTarget = b.lessEqual(b.constantLike(targets, 0), targets);

  Value scores = b.convert(logits, wide);
  // The loss does not depend on this shift, so no gradient need pass through it.
  Value largest = b.apply<StopGradientOp>(b.reduce(Reduction::Max, scores, {2}));
  Value odds = b.apply<math::ExpOp>(b.sub(scores, b.expand(largest, shapeOf(scores), {2})));
  Value spread = b.apply<math::LogOp>(b.reduce(Reduction::Sum, odds, {2}));
  Value picked = b.convert(b.gather("blv,bl->bl", logits, targets), wide);
  return {b.select(isTarget, b.add(b.sub(largest, picked), spread), 0), isTarget};
}

std::pair<Value, Value> sumLosses(TensorBuilder &b, Value logits, Value labels) {
  auto [losses, isTarget] = tokenLosses(b, logits, labels);
  Value total = b.reduce(Reduction::Sum, losses, {0, 1});
  Value count = b.reduce(Reduction::Sum, b.convert(isTarget, b.getI64Type()), {0, 1});
  return {total, count};
}

Value buildLoss(TensorBuilder &b, Value logits, Value labels) {
  auto [total, count] = sumLosses(b, logits, labels);
  return b.div(total, b.convert(b.max(count, b.constantLike(count, 1)), elementOf(total)));
}

} // namespace mw
