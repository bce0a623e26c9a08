#include "frontends/nn/Dropout.h"

#include "support/SplitMix.h"

namespace mw {

/// The counters below this are the sites', and those from it on the layers'.
constexpr double kFirstLayerCounter = 16;

/// A double cannot hold all 64 bits.
static Value exactly(TensorBuilder &b, Value like, uint64_t bits) {
  TypedAttr value = b.getI64IntegerAttr(static_cast<int64_t>(bits));
  if (auto tensor = dyn_cast<RankedTensorType>(like.getType()))
    value = DenseElementsAttr::get(tensor, value);
  return arith::ConstantOp::create(b, value);
}

static Value shiftDown(TensorBuilder &b, Value bits, int places) {
  return b.apply<arith::ShRUIOp>(bits, b.constantLike(bits, places));
}

Value hashCounter(TensorBuilder &b, Value key, Value counter) {
  auto times = [&](Value bits, uint64_t factor) { return b.mul(bits, exactly(b, bits, factor)); };
  auto fold = [&](Value bits, int places) {
    return b.apply<arith::XOrIOp>(bits, shiftDown(b, bits, places));
  };
  Value bits = b.add(key, times(b.add(counter, 1), kSplitMixStride));
  bits = times(fold(bits, 30), kSplitMixFirstFactor);
  bits = times(fold(bits, 27), kSplitMixSecondFactor);
  return fold(bits, 31);
}

Dropout Dropout::inLayer(TensorBuilder &b, Value layer) const {
  Value counter = b.broadcast(b.add(layer, kFirstLayerCounter), shapeOf(keys), {});
  return {hashCounter(b, keys, counter), probability};
}

Value Dropout::keysOf(TensorBuilder &b, Site site) const {
  return hashCounter(b, keys, b.constantLike(keys, static_cast<int>(site)));
}

Value Dropout::isKept(TensorBuilder &b, Value key, Value index) const {
  Value draw = shiftDown(b, hashCounter(b, key, index), 32);
  return b.lessEqual(b.constantLike(draw, std::round(probability * 0x1p32)), draw);
}

Value Dropout::apply(TensorBuilder &b, Site site, Value x) const {
  if (!keys)
    return x;
  ArrayRef<int64_t> shape = shapeOf(x);
  Value index = b.add(b.mul(b.iota(shape, 1), static_cast<double>(shape[2])), b.iota(shape, 2));
  Value kept = isKept(b, b.broadcast(keysOf(b, site), shape, {0}), index);
  Value scaled = b.mul(b.convert(x, getAccumulatorType(elementOf(x))), 1 / (1 - probability));
  return b.select(kept, b.convert(scaled, elementOf(x)), 0);
}

void Dropout::applyToWeights(TensorBuilder &b, AttentionOp attention) const {
  if (!keys)
    return;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(attention);
  attention.addExtra(keysOf(b, Site::AttentionWeights), "b");
  Block *block = b.createBlock(&attention.getDropout());
  for (Value extra : attention.getExtras())
    block->addArgument(elementOf(extra), extra.getLoc());

  Value index = PositionOp::create(b, ScoreDim::Head);
  for (ScoreDim dim : {ScoreDim::Group, ScoreDim::Query, ScoreDim::Key}) {
    index = b.mul(index, static_cast<double>(attention.getSize(dim)));
    index = b.add(index, PositionOp::create(b, dim));
  }
  Value kept = isKept(b, block->getArguments().back(), index);
  YieldOp::create(b,
                  b.select(kept, b.constant(attention.getScoreType(), 1 / (1 - probability)), 0));
}

} // namespace mw
