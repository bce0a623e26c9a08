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

/// Where each part begins, and where the last ends.
static Shape startsOfParts(const ModelSizes &sizes, ArrayRef<std::string> parts,
                           size_t skipped = 0) {
  Shape starts{0};
  for (const std::string &letters : parts)
    starts.push_back(starts.back() + elementCount(sizes.shapeOf(letters.substr(skipped))));
  return starts;
}

static Value interleavedPart(ModelBuilder &b, const LinearLayer &layer, StringRef name,
                             const std::string &input) {
  const auto &[outputs, part, heads] = *layer.fusion;
  Shape starts = startsOfParts(b.sizes, outputs, heads.size());
  std::string letters = heads + "I" + input;
  Shape shape = b.sizes.shapeOf(letters), offsets(shape.size());
  Shape stored{elementCount(b.sizes.shapeOf(heads)) * starts.back()};
  llvm::append_range(stored, b.sizes.shapeOf(input));
  shape[heads.size()] = starts.back();
  Value all = b.weight(name, shape, stored, b.sizes.axesOf(letters));
  offsets[heads.size()] = starts[part];
  shape[heads.size()] = starts[part + 1] - starts[part];
  return b.reshape(b.slice(all, offsets, shape), b.sizes.shapeOf(layer.output + input));
}

Value rowsOfWeight(ModelBuilder &b, ArrayRef<std::string> parts, int64_t part,
                   ArrayRef<StringRef> rest) {
  Shape starts = startsOfParts(b.sizes, parts), stored{starts.back()};
  for (StringRef dim : rest)
    stored.push_back(elementCount(b.sizes.shapeOf(dim)));
  std::string letters = parts[part] + llvm::join(rest, "");
  return b.weight("weight" + WeightName::spellRows({starts[part], starts[part + 1]}),
                  b.sizes.shapeOf(letters), stored, b.sizes.axesOf(letters));
}

Value LinearLayer::operator()(ModelBuilder &b, Value x) const {
  ModelBuilder::Scope scope = b.enter(name);
  auto parameter = [&](StringRef suffix, const std::string &from) {
    if (!fusion)
      return parameterOf(b, *this, suffix, from, output);
    if (!fusion->interleavedBy.empty())
      return interleavedPart(b, *this, suffix, from);
    return fusion->outputs.size() > 1 ? rowsOfWeight(b, fusion->outputs, fusion->part, {from})
                                      : indexedPart(b, *this, suffix, from);
  };
  Value weight = parameter("weight", input);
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

std::vector<LinearLayer> interleavedLayers(const std::string &name, const std::string &input,
                                           const std::string &heads,
                                           const std::vector<std::string> &outputs, bool hasBias) {
  std::vector<LinearLayer> layers = concatenatedLayers(name, input, outputs);
  for (LinearLayer &layer : layers) {
    layer.fusion->interleavedBy = heads;
    layer.hasBias = hasBias;
  }
  return layers;
}

} // namespace mw
