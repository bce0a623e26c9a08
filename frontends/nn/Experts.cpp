#include "frontends/nn/Experts.h"

#include "ir/Letters.h"

namespace mw {

ExpertLayout ExpertLayout::separate(std::string router, const std::string &gate,
                                    const std::string &up, const std::string &down) {
  auto named = [](const std::string &module) { return "experts.{}." + module + ".weight"; };
  return {std::move(router),
          {{named(gate), {"f", "e"}}, {named(up), {"f", "e"}}},
          {named(down), {"e", "f"}}};
}

ExpertLayout ExpertLayout::fused(std::string router) {
  return {std::move(router),
          {{"experts.gate_up_proj", {"x", "wf", "e"}}},
          {"experts.down_proj", {"x", "e", "f"}}};
}

Gating gateBy(Activation activation) {
  return [activation](TensorBuilder &b, Value gates, Value linear) {
    return b.mul(activation(b, gates), linear);
  };
}

/// Of the value, which has the experts first however they are stored.
static std::string lettersOf(const ExpertWeight &weight) {
  return (weight.stored.front() == "x" ? "" : "x") + llvm::join(weight.stored, "");
}

/// Multiplies each of `rows`, spelt `from`, by its expert's matrix.
static Value applyExperts(ModelBuilder &b, const ExpertWeight &weight, Value rows, StringRef from,
                          StringRef to, Value experts) {
  std::string letters = lettersOf(weight);
  auto stored = llvm::map_to_vector(
      weight.stored, [&](StringRef dim) { return elementCount(b.sizes.shapeOf(dim)); });
  Value matrices = b.weight(weight.name, b.sizes.shapeOf(letters),
                            Shape(stored.begin(), stored.end()), b.sizes.axesOf(letters));
  ModelBuilder::Scope scope =
      b.enter(StringRef(weight.name).ends_with(".weight") ? StringRef(weight.name).rsplit('.').first
                                                          : weight.name);
  return b.groupedMatmul(spell(from, letters, to), rows, matrices, "blc", experts);
}

/// A bias is a product too, with a row of ones, so that it is sharded and dispatched as its weight
/// is.
static Value projectUp(ModelBuilder &b, const ExpertWeight &weight, Value x, Value experts) {
  std::string outputs = lettersOf(weight).substr(1);
  std::erase(outputs, 'e');
  Value product = applyExperts(b, weight, x, "ble", "blc" + outputs, experts);
  if (weight.bias.empty())
    return product;
  Value ones = b.constant(typeOf(experts).clone(elementOf(x)), 1);
  return b.add(
      applyExperts(b, {weight.bias, {"x", outputs}}, ones, "blc", "blc" + outputs, experts),
      product);
}

/// The gates, and what they gate.
static std::array<Value, 2> projectBoth(ModelBuilder &b, ArrayRef<ExpertWeight> weights, Value x,
                                        Value experts) {
  Value first = projectUp(b, weights.front(), x, experts);
  if (weights.size() == 2)
    return {first, projectUp(b, weights.back(), x, experts)};
  std::string letters = lettersOf(weights.front());
  size_t dim = letters.find('w') < letters.find('f') ? 3 : 4;
  auto part = [&](int64_t index) {
    Shape shape = shapeOf(first).vec(), offsets(shape.size());
    shape[dim] = 1;
    offsets[dim] = index;
    Value slice = b.slice(first, offsets, shape);
    shape.erase(shape.begin() + static_cast<int64_t>(dim));
    return b.reshape(slice, shape);
  };
  return {part(0), part(1)};
}

/// The router's weights are applied before the projection down, so the backward pass needs no row
/// of its results.
Value Experts::operator()(ModelBuilder &b, Value x) const {
  ModelBuilder::Scope scope = b.enter(name);
  auto found =
      llvm::find_if(layouts, [&](const ExpertLayout &each) { return b.isStored(each.down.name); });
  const ExpertLayout &layout = found == layouts.end() ? layouts.front() : *found;
  Router named = router;
  named.name = layout.router;
  Routing routing = named(b, x);

  auto [gates, linear] = projectBoth(b, layout.up, x, routing.experts);
  b.locateHere();
  Value hidden = gating(b, b.widen(gates), b.widen(linear));
  hidden = b.narrow(b.mul(hidden, b.expand(routing.weights, shapeOf(hidden), 3)));
  Value y = applyExperts(b, layout.down, hidden, "blcf", "ble", routing.experts);
  if (shared) {
    Value common = (*shared)(b, x);
    if (sharedGate) {
      Value logits = b.reshape((*sharedGate)(b, x), shapeOf(x).drop_back());
      Value openings = b.expand(b.apply<LogisticOp>(b.widen(logits)), shapeOf(common), 2);
      common = b.narrow(b.mul(b.widen(common), openings));
    }
    y = b.add(y, common);
  }
  if (layout.down.bias.empty())
    return y;
  return b.add(y, b.einsum("blr,re->ble", b.narrow(spreadOverExperts(b, routing)),
                           b.weight(layout.down.bias, {"r", "e"})));
}

} // namespace mw
