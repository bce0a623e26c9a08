// Builds the decoder. Tensors are spelt in these letters:
//
//   b batch     l length    e embed     m mlp     v vocabulary     p positions in a table
//   k key and value heads   h the same heads, as queries see them  g queries within such a head
//   d elements of a head    t the three parts of a fused projection
#include "frontends/huggingface/Decoder.h"

namespace mw {
namespace {

struct WeightDimension {
  int64_t size;
  const char *axis;
};

struct LinearLayer {
  /// Spelt in letters: what it takes, what it gives, and the order of the weight's dimensions.
  std::string input, output, letters;
  Value weight, bias;
};

class DecoderBuilder {
public:
  DecoderBuilder(ModelBuilder &builder, const Architecture &model, DType dtype,
                 const Tokens &tokens, Dropout dropout)
      : b(builder), model(model), tokens(tokens), dropout(dropout), dtype(dtype),
        narrow(getElementType(dtype, builder.getContext())), wide(getAccumulatorType(narrow)),
        length(shapeOf(tokens.ids).back()) {}

  Value build();

private:
  WeightDimension dimension(char letter) const;
  Shape shapeFor(StringRef letters) const;
  Value weight(const std::string &name, ArrayRef<StringRef> stored, bool named = true);
  LinearLayer linear(const Module &module, StringRef input, StringRef output);
  LinearLayer partOf(const LinearLayer &fused, int64_t part, StringRef output);
  Value spread(Value value, ArrayRef<int64_t> shape);
  Value project(const LinearLayer &linear, Value x);
  Value normalize(const Module &module, Value x);

  Value embed(Value table);
  Value freezePadding(Value x);
  void prepareRope(const Rope &rope);
  void prepareMasks();
  Value rotate(Value x);
  std::array<Value, 3> projectHeads(Value x);
  void limitToLayerWindow(AttentionOp attention);
  Value attend(Value x);
  Value attendAmong(Value query, Value key, Value value);
  Value feedForward(Value x);
  Value layer(Value x);
  Value onStream(Value x) { return b.constrain(x, {"batch", "length", "embed"}); }

  ModelBuilder &b;
  const Architecture &model;
  Tokens tokens;
  /// Within the layers, that of the current one.
  Dropout dropout;
  DType dtype;
  /// The type of weights and activations, and that of the arithmetic between matmuls.
  Type narrow, wide;
  int64_t length;

  // Made once, before the layers, and null where the model has no use for them.
  Value positions, documents;
  /// [length, 2, d/2], with the batch before it if the positions have one.
  Value cosines, signedSines;
  /// One element for each layer.
  Value layerWindows, layerDepths;
  /// The window of every layer, if they have the same.
  std::optional<int64_t> commonWindow;
};

} // namespace

WeightDimension DecoderBuilder::dimension(char letter) const {
  const std::map<char, WeightDimension> dimensions{
      {'e', {model.width, "embed"}},
      {'m', {model.mlpWidth, "mlp"}},
      {'v', {model.vocabulary, "vocab"}},
      {'p', {model.maxLength, ""}},
      {'k', {model.kvHeads, "kv_heads"}},
      {'h', {model.kvHeads, "heads"}},
      {'g', {model.heads / model.kvHeads, "heads"}},
      {'d', {model.headSize, "kv"}},
      {'t', {3, ""}},
  };
  return dimensions.at(letter);
}

Shape DecoderBuilder::shapeFor(StringRef letters) const {
  Shape shape;
  for (char letter : letters)
    shape.push_back(dimension(letter).size);
  return shape;
}

/// `stored` spells each dimension in the checkpoint as a product of the argument's.
Value DecoderBuilder::weight(const std::string &name, ArrayRef<StringRef> stored, bool named) {
  Shape shape, storedShape;
  std::vector<std::string> axes;
  for (StringRef letters : stored) {
    storedShape.push_back(elementCount(shapeFor(letters)));
    for (char letter : letters) {
      shape.push_back(dimension(letter).size);
      axes.emplace_back(named ? dimension(letter).axis : "");
    }
  }
  return b.addWeight({name, dtype, shape, storedShape}, axes);
}

LinearLayer DecoderBuilder::linear(const Module &module, StringRef input, StringRef output) {
  b.enter(module.name);
  auto [first, second] = model.inputsFirst ? std::pair(input, output) : std::pair(output, input);
  LinearLayer result{input.str(), output.str(), (first + second).str(),
                     weight(module.name + ".weight", {first, second})};
  if (module.hasBias)
    result.bias = weight(module.name + ".bias", {output}, /*named=*/output != "e");
  return result;
}

/// Slicing the weight, and not the product, gives three plain matmuls.
LinearLayer DecoderBuilder::partOf(const LinearLayer &fused, int64_t part, StringRef output) {
  auto slicePart = [&](Value all, StringRef letters, StringRef partLetters) {
    Shape shape = shapeFor(letters), offsets(shape.size());
    shape[letters.find('t')] = 1;
    offsets[letters.find('t')] = part;
    return b.reshape(b.slice(all, offsets, shape), shapeFor(partLetters));
  };
  std::string letters = fused.letters;
  letters.replace(letters.find(fused.output), fused.output.size(), output);
  return {fused.input, output.str(), letters, slicePart(fused.weight, fused.letters, letters),
          fused.bias ? slicePart(fused.bias, fused.output, output) : Value()};
}

/// Repeats `value` along the leading dimensions of `shape`.
Value DecoderBuilder::spread(Value value, ArrayRef<int64_t> shape) {
  auto rank = std::ssize(shape);
  return b.broadcast(value, shape,
                     llvm::to_vector(llvm::seq(rank - typeOf(value).getRank(), rank)));
}

Value DecoderBuilder::project(const LinearLayer &linear, Value x) {
  Value y = b.einsum("bl" + linear.input + "," + linear.letters + "->bl" + linear.output, x,
                     linear.weight);
  return linear.bias ? b.add(y, spread(linear.bias, shapeOf(y))) : y;
}

Value DecoderBuilder::normalize(const Module &module, Value x) {
  b.enter(module.name);
  ArrayRef<int64_t> shape = shapeOf(x);
  auto mean = [&](Value all) {
    return b.div(b.reduce(Reduction::Sum, all, {2}), static_cast<double>(model.width));
  };
  auto parameter = [&](const char *suffix) {
    return spread(b.convert(weight(module.name + suffix, {"e"}, /*named=*/false), wide), shape);
  };
  x = b.convert(x, wide);
  if (model.normsCenter)
    x = b.sub(x, b.expand(mean(x), shape, {2}));
  Value scale = b.apply<math::RsqrtOp>(b.add(mean(b.mul(x, x)), model.epsilon));
  x = b.mul(x, b.expand(scale, shape, {2}));
  x = b.mul(x, parameter(".weight"));
  if (module.hasBias)
    x = b.add(x, parameter(".bias"));
  return b.convert(x, narrow);
}

Value DecoderBuilder::embed(Value table) {
  b.enter(model.tokenEmbedding.name);
  Value x = b.gather("ve,bl->ble", table, tokens.ids);
  if (model.positionEmbedding) {
    b.enter(model.positionEmbedding.name);
    Value learned =
        b.gather(rankOf(positions) == 1 ? "pe,l->le" : "pe,bl->ble",
                 weight(model.positionEmbedding.name + ".weight", {"p", "e"}), positions);
    x = b.add(x, spread(learned, shapeOf(x)));
  }
  return model.paddingToken ? freezePadding(onStream(x)) : onStream(x);
}

/// The same values, with no gradient through those of the padding token.
Value DecoderBuilder::freezePadding(Value x) {
  Value isPadding = b.equal(tokens.ids, static_cast<double>(*model.paddingToken));
  return b.select(b.expand(isPadding, shapeOf(x), {2}), b.apply<StopGradientOp>(x), x);
}

/// Phases are f64 in every model: at position 1,048,575 an f32 phase is off by hundredths.
void DecoderBuilder::prepareRope(const Rope &rope) {
  b.enter(model.body + ".rotary_emb");
  auto vector = [&](ArrayRef<double> values) -> Value {
    auto type = RankedTensorType::get({std::ssize(values)}, b.getF64Type());
    return arith::ConstantOp::create(b, DenseElementsAttr::get(type, values));
  };
  int64_t rank = typeOf(positions).getRank();
  Shape pairs = shapeOf(positions).vec(), halves = pairs;
  pairs.push_back(model.headSize / 2);
  halves.insert(halves.end(), {2, model.headSize / 2});

  Value steps = b.expand(b.convert(positions, b.getF64Type()), pairs, {rank});
  Value phases = b.mul(steps, spread(vector(rope.frequencies), pairs));
  auto table = [&](Value wave) {
    wave = rope.amplitude == 1 ? wave : b.mul(wave, rope.amplitude);
    return b.expand(b.convert(wave, wide), halves, {rank});
  };
  cosines = table(b.apply<math::CosOp>(phases));
  Value signs = b.broadcast(b.convert(vector({-1, 1}), wide), halves, {rank});
  signedSines = b.mul(table(b.apply<math::SinOp>(phases)), signs);
}

void DecoderBuilder::prepareMasks() {
  b.enter(model.body);
  if (tokens.positions && !tokens.cache) {
    Value starts = b.both(b.equal(spread(positions, shapeOf(tokens.ids)), 0), tokens.mask);
    Value counted = b.convert(starts, b.getI32Type());
    documents = CumsumOp::create(b, counted.getType(), counted, 1);
  }
  // A window of the whole length hides nothing.
  int64_t reach = tokens.cache ? INT32_MAX : length;
  Shape windows;
  for (std::optional<int64_t> window : model.windows)
    windows.push_back(std::min(window.value_or(reach), reach));
  if (!llvm::all_equal(windows) || (tokens.cache && windows.front() < reach))
    layerWindows = arith::ConstantOp::create(b, b.getI64TensorAttr(windows));
  else if (windows.front() < reach)
    commonWindow = windows.front();
}

/// With a head as two halves (x, y), the rotation is (x, y) cos + (y, x) (-sin, sin).
Value DecoderBuilder::rotate(Value x) {
  int64_t half = typeOf(x).getRank() - 1;
  Shape shape = shapeOf(x).drop_back().vec();
  shape.insert(shape.end(), {2, model.headSize / 2});
  Shape dims{1, half, half + 1};
  if (rankOf(positions) == 2)
    dims.insert(dims.begin(), 0);

  Value halves = b.convert(b.reshape(x, shape), wide);
  Value swapped = ReverseOp::create(b, halves.getType(), halves, ArrayRef<int64_t>{half});
  Value kept = b.mul(halves, b.broadcast(cosines, shape, dims));
  Value rotated = b.mul(swapped, b.broadcast(signedSines, shape, dims));
  return b.reshape(b.convert(b.add(kept, rotated), narrow), shapeOf(x));
}

/// The queries, the keys and the values.
std::array<Value, 3> DecoderBuilder::projectHeads(Value x) {
  if (!model.queryKeyValue)
    return {project(linear(model.query, "e", "hgd"), x), project(linear(model.key, "e", "kd"), x),
            project(linear(model.value, "e", "kd"), x)};
  LinearLayer fused = linear(model.queryKeyValue, "e", "thd");
  return {project(partOf(fused, 0, "hgd"), x), project(partOf(fused, 1, "hd"), x),
          project(partOf(fused, 2, "hd"), x)};
}

void DecoderBuilder::limitToLayerWindow(AttentionOp attention) {
  Value window = b.sliceForLayer(layerWindows);
  OpBuilder::InsertionGuard guard(b);
  Block *mask = b.createBlock(&attention.getMask());
  attention.addExtra(window, "");
  Value query = PositionOp::create(b, b.getI64Type(), ScoreDim::Query);
  Value key = PositionOp::create(b, b.getI64Type(), ScoreDim::Key);
  YieldOp::create(b, b.less(b.sub(query, key), mask->getArgument(0)));
}

Value DecoderBuilder::attend(Value x) {
  auto [query, key, value] = projectHeads(x);
  b.enter(model.attention);
  if (model.rope) {
    query = rotate(query);
    key = rotate(key);
  }
  if (layerDepths) {
    Value depth = spread(b.sliceForLayer(layerDepths), shapeOf(query));
    query = b.convert(b.div(b.convert(query, wide), depth), narrow);
  }
  Value mixed = tokens.cache
                    ? tokens.cache->attend(query, key, value,
                                           layerWindows ? b.sliceForLayer(layerWindows) : Value())
                    : attendAmong(query, key, value);
  return project(linear(model.attentionOutput, "hgd", "e"), mixed);
}

Value DecoderBuilder::attendAmong(Value query, Value key, Value value) {
  auto attention = AttentionOp::create(b, query, key, value);
  attention.setCausal(true);
  if (model.scoreScale)
    attention.setScaleAttr(b.getF64FloatAttr(*model.scoreScale));
  if (commonWindow)
    attention.setWindow(commonWindow);
  if (tokens.mask)
    attention.getPaddingMutable().assign(tokens.mask);
  if (documents)
    attention.getDocumentsMutable().assign(documents);
  if (layerWindows)
    limitToLayerWindow(attention);
  dropout.applyToWeights(b, attention);
  return attention.getResult();
}

Value DecoderBuilder::feedForward(Value x) {
  Value gate = model.gate ? project(linear(model.gate, "e", "m"), x) : Value();
  Value up = project(linear(model.up, "e", "m"), x);
  b.enter(model.mlp);
  Value hidden = model.activation(b, b.convert(gate ? gate : up, wide));
  if (gate)
    hidden = b.mul(hidden, b.convert(up, wide));
  hidden = b.convert(hidden, narrow);
  return project(linear(model.down, "m", "e"), hidden);
}

/// A residual add has the location of the projection before it, whose partial sums are reduced
/// there.
Value DecoderBuilder::layer(Value x) {
  auto add = [&](Dropout::Site site, Value term) {
    x = onStream(b.add(x, dropout.apply(b, site, term)));
  };
  add(Dropout::Site::AttentionOutput, attend(normalize(model.attentionNorm, x)));
  add(Dropout::Site::MlpOutput, feedForward(normalize(model.mlpNorm, x)));
  return x;
}

Value DecoderBuilder::build() {
  b.enter(model.body);
  positions = tokens.positions ? tokens.positions : b.iota({length}, 0);
  if (!tokens.positions && model.firstPosition > 0)
    positions = b.add(positions, static_cast<double>(model.firstPosition));
  if (model.scoresShrinkWithDepth)
    layerDepths = b.convert(b.add(b.iota({model.layers}, 0), 1), wide);
  prepareMasks();
  if (model.rope)
    prepareRope(*model.rope);

  Value table = weight(model.tokenEmbedding.name + ".weight", {"v", "e"});
  Value x = dropout.apply(b, Dropout::Site::Embedding, embed(table));
  b.enter(model.layer);
  Value numbers = dropout ? b.iota({model.layers}, 0) : Value();
  x = b.forEachLayer(model.layers, x, [&](Value carried) {
    if (dropout)
      dropout = dropout.inLayer(b, b.sliceForLayer(numbers));
    return layer(carried);
  });
  if (tokens.cache && length > 1)
    x = onStream(b.take(
        x, 1,
        b.constant(RankedTensorType::get({1}, b.getI64Type()), static_cast<double>(length - 1))));
  x = normalize(model.finalNorm, x);
  b.enter(model.head.name);
  Value head = model.tied ? table : weight(model.head.name + ".weight", {"v", "e"});
  if (tokens.cache)
    return b.einsum("be,ve->bv", b.reshape(x, {shapeOf(x).front(), model.width}), head, wide);
  return b.einsum("ble,ve->blv", x, head);
}

Value buildLogits(ModelBuilder &builder, const Architecture &model, DType dtype,
                  const Tokens &tokens, Dropout dropout) {
  return DecoderBuilder(builder, model, dtype, tokens, dropout).build();
}

} // namespace mw
