#include "frontends/nn/GatedDeltaNet.h"

#include "frontends/nn/CausalConvolution.h"
#include "frontends/nn/RecurrentState.h"

namespace mw {

/// Each head of `x`, scaled to `length`.
static Value normaliseHeads(ModelBuilder &b, Value x, double length) {
  constexpr double kEpsilon = 1e-6;
  Value scale = b.apply<math::RsqrtOp>(b.add(b.reduce(Reduction::Sum, b.mul(x, x), 3), kEpsilon));
  return b.narrow(b.mul(x, b.expand(b.mul(scale, length), shapeOf(x), 3)));
}

Value GatedDeltaNet::operator()(ModelBuilder &b, Value x) const {
  ModelBuilder::Scope scope = b.enter(name);
  const std::vector<std::string> parts{"HD", "HD", "HGE"};
  SmallVector<Value> mixed;
  for (auto [part, layer, role] :
       llvm::enumerate(queryKeyValue, std::array{"queries", "keys", "values"})) {
    Value projected = layer(b, x);
    ModelBuilder::Scope convolution = b.enter("conv1d");
    Value taps = rowsOfWeight(b, parts, static_cast<int64_t>(part), {"I", "K"});
    mixed.push_back(activation(
        b, convolveCausally(b, projected, taps, parts[part], std::string("recent_") + role)));
  }
  Value rates = b.apply<LogisticOp>(b.widen(rate(b, x))), steps = b.widen(step(b, x));

  b.locateHere();
  auto ofHeads = [&](StringRef weight) {
    return b.spread(b.widen(b.unnamedWeight(weight, "HG")), shapeOf(steps));
  };
  steps = b.apply<SoftplusOp>(b.add(steps, ofHeads("dt_bias")));
  Value decay = b.mul(b.mul(steps, b.apply<math::ExpOp>(ofHeads("A_log"))), -1);
  decay = fillStarts(b, fillPadding(b, decay, 0), -HUGE_VAL);
  Value queries =
      normaliseHeads(b, mixed[0], 1 / std::sqrt(static_cast<double>(b.sizes.recurrentKeySize)));
  Value keys = normaliseHeads(b, mixed[1], 1), values = b.narrow(mixed[2]);
  RecurrentState state(b, "recurrent", "HGDE");
  auto recurrence =
      RecurrenceOp::create(b, queries, keys, values, decay, fillPadding(b, rates, 0), state.old());
  state.update(recurrence.getLast());

  Norm ofOutputs = norm;
  // Random weights give some heads an output near 0.
  if (b.sizes.isShrunk)
    ofOutputs.epsilon = 1;
  Value heads = b.widen(ofOutputs(b, recurrence.getResult())), gates = b.widen(gate(b, x));
  return output(b, b.narrow(b.mul(heads, b.mul(gates, b.apply<LogisticOp>(gates)))));
}

} // namespace mw
