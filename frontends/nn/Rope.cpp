#include "frontends/nn/Rope.h"

namespace mw {

static int64_t countPairs(const ModelBuilder &b, const Rope &rope) {
  return std::max<int64_t>(std::ssize(rope.frequencies) * b.sizes.ropeInput() / rope.headSize, 1);
}

static Value f64Vector(TensorBuilder &b, ArrayRef<double> values) {
  auto type = RankedTensorType::get({std::ssize(values)}, b.getF64Type());
  return arith::ConstantOp::create(b, DenseElementsAttr::get(type, values));
}

/// Spread from the fastest to the slowest, so that each band of a scaled rope is among them.
static Value sampleFrequencies(TensorBuilder &b, ArrayRef<double> all, size_t count) {
  std::vector<double> sample(count);
  for (size_t pair = 0; pair < count; ++pair)
    sample[pair] = all[pair * (all.size() - 1) / std::max<size_t>(count - 1, 1)];
  return f64Vector(b, sample);
}

/// As in transformers, the largest position in the whole batch decides whether the text is long.
static Value chooseFrequencies(ModelBuilder &b, const Rope &rope) {
  int64_t pairs = countPairs(b, rope);
  auto sample = [&](bool isLong) {
    return sampleFrequencies(b, isLong ? rope.extension->frequencies : rope.frequencies, pairs);
  };
  if (!rope.extension)
    return sample(false);
  if (b.tokens.textLength)
    return sample(*b.tokens.textLength > rope.extension->length);
  Value positions = b.tokens.positions;
  Value last = b.reduce(Reduction::Max, positions, allDimsOf(positions));
  Value isShort = b.spread(b.less(last, static_cast<double>(rope.extension->length)), {pairs});
  Value usual = sample(false);
  return b.select(isShort, usual, sample(true));
}

/// The cosines and the signed sines, each [length, 2, pairs], with the batch first if the positions
/// have one. Phases are f64 in every model: at position 1,048,575 an f32 phase is off by
/// hundredths.
static SmallVector<Value> buildTables(ModelBuilder &b, const Rope &rope) {
  b.locate(rope.path);
  Value positions = b.tokens.positions;
  int64_t rank = typeOf(positions).getRank();
  Shape pairs = shapeOf(positions).vec(), halves = pairs;
  pairs.push_back(countPairs(b, rope));
  halves.insert(halves.end(), {2, pairs.back()});

  Value steps = b.expand(b.convert(positions, b.getF64Type()), pairs, {rank});
  Value phases = b.mul(steps, b.spread(chooseFrequencies(b, rope), pairs));
  auto table = [&](Value wave) {
    wave = rope.amplitude == 1 ? wave : b.mul(wave, rope.amplitude);
    return b.expand(b.convert(wave, b.wideType()), halves, {rank});
  };
  Value cosines = table(b.apply<math::CosOp>(phases));
  Value signs = b.broadcast(b.convert(f64Vector(b, {-1, 1}), b.wideType()), halves, {rank});
  return {cosines, b.mul(table(b.apply<math::SinOp>(phases)), signs)};
}

/// With a head as two halves (x, y), the rotation is (x, y) cos + (y, x) (-sin, sin).
static Value rotateHalves(ModelBuilder &b, Value x, bool isInterleaved, Value cosines,
                          Value signedSines) {
  int64_t half = typeOf(x).getRank() - 1;
  Shape shape = shapeOf(x).drop_back().vec();
  shape.insert(shape.end(), {2, shapeOf(x).back() / 2});
  Shape dims{1, half, half + 1};
  if (rankOf(b.tokens.positions) == 2)
    dims.insert(dims.begin(), 0);

  Shape pairs = shape;
  std::swap(pairs[half], pairs[half + 1]);
  Value halves = b.widen(isInterleaved ? b.swapDims(b.reshape(x, pairs), half, half + 1)
                                       : b.reshape(x, shape));
  Value swapped = b.reverse(halves, {half});
  Value straight = b.mul(halves, b.broadcast(cosines, shape, dims));
  Value crossed = b.mul(swapped, b.broadcast(signedSines, shape, dims));
  return b.reshape(b.narrow(b.add(straight, crossed)), shapeOf(x));
}

Value Rope::operator()(ModelBuilder &b, Value x) const {
  SmallVector<Value> tables = b.once(this, [&] { return buildTables(b, *this); });
  auto elements = [&](int64_t first, int64_t end) {
    return b.sliceAlong(x, rankOf(x) - 1, first, end - first);
  };
  int64_t rotated = 2 * countPairs(b, *this), size = shapeOf(x).back();
  Value front = rotateHalves(b, elements(0, rotated), isInterleaved, tables[0], tables[1]);
  return rotated == size ? front : b.join({front, elements(rotated, size)}, rankOf(x) - 1);
}

} // namespace mw
