#include "frontends/nn/LinearLayer.h"

#include "frontends/nn/Matrix.h"

namespace mw {

/// Where each part begins, and where the last ends.
static Shape startsOfParts(const ModelSizes &sizes, ArrayRef<std::string> parts,
                           size_t skipped = 0) {
  Shape starts{0};
  for (const std::string &letters : parts)
    starts.push_back(starts.back() + elementCount(sizes.shapeOf(letters.substr(skipped))));
  return starts;
}

namespace {

/// The outputs of a module that holds several projections, and the indices of one letter that one
/// of those takes. Slicing the weight, and not the product, gives plain matmuls.
struct FusedOutputs {
  FusedOutputs(const ModelSizes &sizes, const LinearLayer::Fusion &fusion) {
    const auto &[outputs, part, heads] = fusion;
    letters = heads.empty() ? outputs.front() : heads + "I";
    shape = sizes.shapeOf(letters);
    if (heads.empty()) {
      first = part;
      return;
    }
    Shape starts = startsOfParts(sizes, outputs, heads.size());
    shape.back() = starts.back();
    letter = 'I';
    first = starts[part];
    count = starts[part + 1] - first;
  }

  std::string letters;
  Shape shape;
  char letter = 't';
  int64_t first = 0, count = 1;
};

} // namespace

static Matrix matrixOf(ModelBuilder &b, const LinearLayer &layer) {
  Matrix::Spec spec{.input = layer.input, .output = layer.output, .inputsFirst = layer.inputsFirst};
  if (!layer.fusion)
    return {b, spec};
  if (const auto &[outputs, part, heads] = *layer.fusion; outputs.size() > 1 && heads.empty()) {
    Shape starts = startsOfParts(b.sizes, outputs);
    spec.rows = {{starts[part], starts[part + 1]}, starts.back()};
    return {b, spec};
  }
  FusedOutputs all(b.sizes, *layer.fusion);
  spec.output = all.letters;
  spec.outputShape = all.shape;
  return Matrix(b, spec).part(all.letter, all.first, all.count, layer.output);
}

static Value biasOf(ModelBuilder &b, const LinearLayer &layer) {
  // A bias on the residual stream is too small to be worth sharding.
  if (!layer.fusion)
    return layer.output == "e" ? b.unnamedWeight("bias", "e") : b.weight("bias", {layer.output});
  FusedOutputs all(b.sizes, *layer.fusion);
  Value bias = b.weight("bias", all.shape, {elementCount(all.shape)}, b.sizes.axesOf(all.letters));
  return b.reshape(b.sliceAlong(bias, all.letters.find(all.letter), all.first, all.count),
                   b.sizes.shapeOf(layer.output));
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
  Value y = matrixOf(b, *this).multiply(x, "bl" + input, "bl" + output);
  return hasBias ? b.add(y, b.spread(biasOf(b, *this), shapeOf(y))) : y;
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
