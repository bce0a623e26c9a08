#include "frontends/nn/Experts.h"

#include "frontends/nn/Matrix.h"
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

static ModelBuilder::Scope enterModuleOf(ModelBuilder &b, StringRef weight) {
  return b.enter(weight.ends_with(".weight") ? weight.rsplit('.').first : weight);
}

/// Multiplies each of `rows` by its expert's matrix. They are "ble" on the way up, and "blcf" on
/// the way down.
static Value applyExperts(ModelBuilder &b, const ExpertWeight &weight, Value rows, bool isUp,
                          Value experts, std::optional<int64_t> half = {}) {
  std::string input = isUp ? "e" : "f";
  bool inputsFirst = weight.stored.back() != input;
  std::string output = weight.stored[weight.stored.size() - (inputsFirst ? 1 : 2)].str();
  Matrix matrices(b, {.name = weight.name,
                      .kind = MatrixKind::Experts,
                      .input = input,
                      .output = output,
                      .inputsFirst = inputsFirst,
                      .adaptedAs = isUp ? "experts.gate_up_proj" : "experts.down_proj",
                      .adaptedHalf = half});
  ModelBuilder::Scope scope = enterModuleOf(b, weight.name);
  return matrices.multiply(rows, isUp ? "ble" : "blcf", isUp ? "blc" + output : "ble", {}, experts);
}

/// A bias is a product too, with a row of ones, so that it is sharded and dispatched as its weight
/// is.
static Value projectUp(ModelBuilder &b, const ExpertWeight &weight, Value x, Value experts,
                       std::optional<int64_t> half) {
  Value product = applyExperts(b, weight, x, /*isUp=*/true, experts, half);
  if (weight.bias.empty())
    return product;
  std::string outputs = lettersOf(weight).substr(1);
  std::erase(outputs, 'e');
  Value ones = b.constant(typeOf(experts).clone(elementOf(x)), 1),
        biases = b.weight(weight.bias, {"x", outputs});
  ModelBuilder::Scope scope = enterModuleOf(b, weight.bias);
  return b.add(
      b.groupedMatmul(spell("blc", "x" + outputs, "blc" + outputs), ones, biases, "blc", experts),
      product);
}

/// The gates, and what they gate.
static std::array<Value, 2> projectBoth(ModelBuilder &b, ArrayRef<ExpertWeight> weights, Value x,
                                        Value experts) {
  if (weights.size() == 2)
    return {projectUp(b, weights[0], x, experts, 0), projectUp(b, weights[1], x, experts, 1)};
  Value both = projectUp(b, weights.front(), x, experts, std::nullopt);
  std::string letters = lettersOf(weights.front());
  size_t dim = letters.find('w') < letters.find('f') ? 3 : 4;
  return {b.sliceAt(both, dim, 0), b.sliceAt(both, dim, 1)};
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

  // The shared expert comes first. The backward pass then adds up the routed experts' cotangents
  // before any other, which it can do where those experts are.
  Value common = shared ? (*shared)(b, x) : Value();
  if (common && sharedGate) {
    Value logits = b.reshape((*sharedGate)(b, x), shapeOf(x).drop_back());
    Value openings = b.expand(b.apply<LogisticOp>(b.widen(logits)), shapeOf(common), 2);
    common = b.narrow(b.mul(b.widen(common), openings));
  }

  auto [gates, linear] = projectBoth(b, layout.up, x, routing.experts);
  b.locateHere();
  Value hidden = gating(b, b.widen(gates), b.widen(linear));
  hidden = b.narrow(b.mul(hidden, b.expand(routing.weights, shapeOf(hidden), 3)));
  Value y = applyExperts(b, layout.down, hidden, /*isUp=*/false, routing.experts);
  if (common)
    y = b.add(y, common);
  if (layout.down.bias.empty())
    return y;
  return b.add(y, b.einsum("blr,re->ble", b.narrow(spreadOverExperts(b, routing)),
                           b.weight(layout.down.bias, {"r", "e"})));
}

} // namespace mw
