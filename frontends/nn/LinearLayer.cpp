#include "frontends/nn/LinearLayer.h"

#include "runtime/tensors/WeightName.h"

namespace mw {

/// The weight, which is spelt with an `input`, or the bias, which is spelt without.
static Value parameterOf(ModelBuilder &b, const LinearLayer &layer, StringRef name, StringRef input,
                         StringRef output) {
  // A bias on the residual stream is too small to be worth sharding.
  if (input.empty())
    return output == "e" ? b.unnamedWeight(name, output) : b.weight(name, {output});
  return layer.inputsFirst ? b.weight(name, {input, output}) : b.weight(name, {output, input});
}

static std::string lettersOf(const LinearLayer &layer, StringRef input, StringRef output) {
  return (layer.inputsFirst ? input + output : output + input).str();
}

/// Slicing the weight, and not the product, gives plain matmuls.
static Value indexedPart(ModelBuilder &b, const LinearLayer &layer, StringRef name,
                         StringRef input) {
  StringRef fused = layer.fusion->outputs.front();
  Value all = parameterOf(b, layer, name, input, fused);
  size_t dim = lettersOf(layer, input, fused).find('t');
  Shape shape = shapeOf(all).vec(), offsets(shape.size());
  shape[dim] = 1;
  offsets[dim] = layer.fusion->part;
  return b.reshape(b.slice(all, offsets, shape),
                   b.sizes.shapeOf(lettersOf(layer, input, layer.output)));
}

static Value rowsOfWeight(ModelBuilder &b, const LinearLayer &layer) {
  auto size = [&](StringRef letters) { return elementCount(b.sizes.shapeOf(letters)); };
  Shape starts{0};
  for (const std::string &output : layer.fusion->outputs)
    starts.push_back(starts.back() + size(output));
  int64_t part = layer.fusion->part;
  std::string letters = layer.output + layer.input;
  return b.weight("weight" + WeightName::spellRows({starts[part], starts[part + 1]}),
                  b.sizes.shapeOf(letters), {starts.back(), size(layer.input)},
                  b.sizes.axesOf(letters));
}

Value LinearLayer::operator()(ModelBuilder &b, Value x) const {
  ModelBuilder::Scope scope = b.enter(name);
  auto parameter = [&](StringRef suffix, StringRef from) {
    return fusion ? indexedPart(b, *this, suffix, from)
                  : parameterOf(b, *this, suffix, from, output);
  };
  Value weight =
      fusion && fusion->outputs.size() > 1 ? rowsOfWeight(b, *this) : parameter("weight", input);
  Value y =
      b.einsum("bl" + input + "," + lettersOf(*this, input, output) + "->bl" + output, x, weight);
  return hasBias ? b.add(y, b.spread(parameter("bias", ""), shapeOf(y))) : y;
}

LinearLayer LinearLayer::indexed(int64_t part, std::string letters) const {
  return {name, input, std::move(letters), hasBias, inputsFirst, Fusion{{output}, part}};
}

std::vector<LinearLayer> concatenatedLayers(const std::string &name, const std::string &input,
                                            const std::vector<std::string> &outputs) {
  std::vector<LinearLayer> layers;
  for (auto [part, output] : llvm::enumerate(outputs))
    layers.push_back({.name = name,
                      .input = input,
                      .output = output,
                      .fusion = {{outputs, static_cast<int64_t>(part)}}});
  return layers;
}

} // namespace mw
