#include "jobs/train/AdamW.h"

namespace mw {

constexpr double kEpsilon = 1e-8, kClipEpsilon = 1e-6;

static Value sumOfSquares(TensorBuilder &b, ArrayRef<Value> tensors) {
  Value total;
  for (Value tensor : tensors) {
    Value sum = b.reduce(Reduction::Sum, b.mul(tensor, tensor), allDimsOf(tensor));
    // The sum is as wide as the widest of its terms.
    if (total && elementOf(total) != elementOf(sum))
      std::tie(total, sum) =
          std::pair(b.convert(total, b.getF64Type()), b.convert(sum, b.getF64Type()));
    total = total ? b.add(total, sum) : sum;
  }
  return total;
}

AdamW::AdamW(TensorBuilder &builder, const AdamWOptions &options, const Step &step)
    : b(builder), options(options) {
  Type f64 = b.getF64Type();
  Value unit = step.unit;
  auto number = [&](double value) { return b.constantLike(unit, value); };
  norm = b.mul(b.apply<math::SqrtOp>(b.convert(sumOfSquares(b, step.gradients), f64)), unit);
  isFinite = b.both(b.apply<math::IsFiniteOp>(norm), b.apply<math::IsFiniteOp>(step.loss));
  if (options.clip)
    unit = b.mul(unit, b.min(number(1), b.div(number(*options.clip), b.add(norm, kClipEpsilon))));

  Value count = b.convert(b.add(step.updates, 1), f64);
  auto bias = [&](double beta) {
    return b.sub(number(1), b.apply<math::PowFOp>(number(beta), count));
  };
  toMean = b.mul(unit, 1 - options.beta1);
  toRootMeanSquare = b.mul(unit, std::sqrt(1 - options.beta2));
  stepSize = b.div(step.rate, bias(options.beta1));
  squareCorrection = b.div(number(1), bias(options.beta2));
  decay = b.sub(number(1), b.mul(step.rate, options.weightDecay));
}

Value AdamW::broadcastLike(Value scalar, Value like) {
  if (elementOf(scalar).isFloat())
    scalar = b.convert(scalar, elementOf(like));
  return b.broadcast(scalar, shapeOf(like), {});
}

Value AdamW::commit(Value next, Value last) {
  return b.select(broadcastLike(isFinite, last), next, last);
}

/// No value here feeds two of the three results, so each is one kernel and nothing else is stored.
WeightState AdamW::update(const WeightState &old, Value gradient, bool isMatrix) {
  auto times = [&](Value tensor, Value scalar) {
    return b.mul(tensor, broadcastLike(scalar, tensor));
  };

  Value mean = commit(b.add(b.mul(old.mean, options.beta1), times(gradient, toMean)), old.mean);
  Value root = times(gradient, toRootMeanSquare);
  Value meanSquare =
      commit(b.add(b.mul(old.meanSquare, options.beta2), b.mul(root, root)), old.meanSquare);

  Value size = b.add(b.apply<math::SqrtOp>(times(meanSquare, squareCorrection)), kEpsilon);
  Value decayed = isMatrix && options.weightDecay > 0 ? times(old.weight, decay) : old.weight;
  return {commit(b.sub(decayed, times(b.div(mean, size), stepSize)), old.weight), mean, meanSquare};
}

} // namespace mw
