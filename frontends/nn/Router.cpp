#include "frontends/nn/Router.h"

#include "frontends/nn/Matrix.h"

namespace mw {

constexpr llvm::StringLiteral kLoadsKey = "loads", kProbabilitiesKey = "probabilities";

/// The largest `count` along the last dimension.
static TopKOp largest(TensorBuilder &b, Value scores, int64_t count) {
  Shape shape = shapeOf(scores).vec();
  shape.back() = count;
  return TopKOp::create(b, typeOf(scores).clone(shape),
                        RankedTensorType::get(shape, b.getI32Type()), scores, shape.size() - 1,
                        /*smallest=*/false);
}

/// [batch, length, choices, count]: whether each of `chosen` is each number below `count`.
static Value oneHot(TensorBuilder &b, Value chosen, int64_t count) {
  Shape shape = shapeOf(chosen).vec();
  shape.push_back(count);
  return b.equal(b.expand(chosen, shape, 3), b.convert(b.iota(shape, 3), elementOf(chosen)));
}

static Value hideOtherGroups(TensorBuilder &b, Value scores, Router::Groups groups) {
  ArrayRef<int64_t> shape = shapeOf(scores);
  Value grouped = b.reshape(scores, {shape[0], shape[1], groups.count, shape[2] / groups.count});
  Value ofGroups = b.reduce(Reduction::Sum, largest(b, grouped, 2).getValues(), 3);
  Value isChosen = b.reduce(
      Reduction::Max, oneHot(b, largest(b, ofGroups, groups.chosen).getIndices(), groups.count), 2);
  return b.reshape(b.select(b.expand(isChosen, shapeOf(grouped), 3), grouped, -HUGE_VAL), shape);
}

static Value softmaxOverLast(TensorBuilder &b, Value logits) {
  return SoftmaxOp::create(b, logits.getType(), logits, rankOf(logits) - 1);
}

static Value overTheirSum(TensorBuilder &b, Value scores) {
  constexpr double kAgainstZero = 1e-20;
  return b.div(scores, b.expand(b.add(b.reduce(Reduction::Sum, scores, 2), kAgainstZero),
                                shapeOf(scores), 2));
}

static void recordRouting(ModelBuilder &b, Value experts, Value probabilities) {
  Value choices = b.convert(oneHot(b, experts, b.sizes.experts), b.getI32Type());
  if (Value mask = b.tokens.mask) {
    choices = b.select(b.expand(mask, shapeOf(choices), {2, 3}), choices, 0);
    probabilities = b.select(b.expand(mask, shapeOf(probabilities), 2), probabilities, 0);
  }
  b.record(kLoadsKey, b.reduce(Reduction::Sum, choices, {0, 1, 2}));
  b.record(kProbabilitiesKey, b.reduce(Reduction::Sum, probabilities, {0, 1}));
}

/// The logits are not rounded to the model's type, in which many would tie.
Routing Router::operator()(ModelBuilder &b, Value x) const {
  ModelBuilder::Scope scope = b.enter(name);
  Value logits = Matrix(b, {.kind = MatrixKind::Router, .input = "e", .output = "r"})
                     .multiply(x, "ble", "blr", b.wideType());
  if (hasBias)
    logits = b.add(logits, b.spread(b.widen(b.unnamedWeight("bias", "r")), shapeOf(logits)));
  bool isSoftmax = scoring == Scoring::Softmax;
  Value scores = isSoftmax ? softmaxOverLast(b, logits) : b.apply<LogisticOp>(logits);

  Value merits = isSoftmax && choiceBias.empty() && !groups ? logits : scores;
  if (!choiceBias.empty())
    merits = b.add(merits, b.spread(b.buffer(choiceBias, "r"), shapeOf(merits)));
  merits = b.apply<StopGradientOp>(merits);
  if (groups && groups->chosen < groups->count)
    merits = hideOtherGroups(b, merits, *groups);
  Value experts = largest(b, merits, b.sizes.chosenExperts).getIndices();
  if (b.recordsRouting)
    recordRouting(b, experts, isSoftmax ? scores : overTheirSum(b, scores));

  auto chosen = [&](Value all) { return b.gather("blr,blc->blc", all, experts); };
  Value weights = !normalises ? chosen(scores)
                  : isSoftmax ? softmaxOverLast(b, chosen(logits))
                              : overTheirSum(b, chosen(scores));
  return {experts, scale == 1 ? weights : b.mul(weights, scale)};
}

Value spreadOverExperts(ModelBuilder &b, const Routing &routing) {
  Value isChosen = oneHot(b, routing.experts, b.sizes.experts);
  return b.reduce(Reduction::Sum,
                  b.select(isChosen, b.expand(routing.weights, shapeOf(isChosen), 3), 0), 2);
}

Value expertLoads(ModelBuilder &b) { return b.recorded(kLoadsKey); }

Value balancingLoss(ModelBuilder &b) {
  Value probabilities = b.reduce(Reduction::Sum, b.recorded(kProbabilitiesKey), 0);
  Value loads = batchTotal(b, b.reduce(Reduction::Sum, b.convert(expertLoads(b), b.wideType()), 0));
  // Each token counts once in each layer.
  Value tokens =
      b.div(b.reduce(Reduction::Sum, loads, 0), static_cast<double>(b.sizes.chosenExperts));
  tokens = b.spread(b.max(tokens, b.constantLike(tokens, 1)), shapeOf(loads));
  Value terms = b.mul(b.div(loads, tokens), b.div(probabilities, tokens));
  return b.mul(b.reduce(Reduction::Sum, terms, 0), static_cast<double>(b.sizes.experts));
}

Value batchTotal(TensorBuilder &b, Value value) {
  auto total = StopGradientOp::create(b, value);
  total->setAttr(StopGradientOp::kBatchTotalAttr, b.getUnitAttr());
  return total;
}

} // namespace mw
