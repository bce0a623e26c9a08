#include "passes/partition/LocalAttention.h"

namespace mw {
namespace {

/// Gives the element of `tensor`, whose dimensions are `dims` of the scores, that goes with a
/// score.
using ElementReader = function_ref<Value(Value tensor, ArrayRef<ScoreDim> dims)>;

/// Copies the op's regions to the builder's place, as scalar code or for a whole tensor of scores.
class RegionInliner {
public:
  /// `shape` is empty for scalar code.
  RegionInliner(DeviceBuilder &b, AttentionOp op, const KeySet &keys, ElementReader read,
                ArrayRef<int64_t> shape = {})
      : b(b), op(op), keys(keys), read(read), shape(shape) {}

  Value score(Value scaled) { return op.getScore().empty() ? scaled : copy(op.getScore(), scaled); }

  /// Null if every key is seen.
  Value mask() {
    Value sees = op.getMask().empty() ? Value() : copy(op.getMask(), {});
    if (!keys.padded)
      return sees;
    return b.both(sees,
                  b.less(position(ScoreDim::Key), static_cast<double>(op.getSize(ScoreDim::Key))));
  }

private:
  Value position(ScoreDim dim) { return read(keys.positions[static_cast<size_t>(dim)], dim); }

  Value copy(Region &region, Value score) {
    IRMapping mapping;
    if (score)
      mapping.map(region.getArgument(0), score);
    for (auto [index, argument] : llvm::enumerate(region.getArguments().drop_front(score ? 1 : 0)))
      if (!argument.use_empty())
        mapping.map(argument, read(keys.extras[index], op.getDimsOfExtra(index)));
    for (Operation &each : region.front().without_terminator()) {
      if (auto at = dyn_cast<PositionOp>(each))
        mapping.map(at, position(at.getDim()));
      else
        widen(b.clone(each, mapping));
    }
    return mapping.lookup(region.front().getTerminator()->getOperand(0));
  }

  void widen(Operation *scalar) {
    if (shape.empty())
      return;
    auto type = RankedTensorType::get(shape, scalar->getResult(0).getType());
    scalar->getResult(0).setType(type);
    if (auto constant = dyn_cast<arith::ConstantOp>(scalar))
      constant.setValueAttr(DenseElementsAttr::get(type, Attribute(constant.getValue())));
  }

  DeviceBuilder &b;
  AttentionOp op;
  const KeySet &keys;
  ElementReader read;
  ArrayRef<int64_t> shape;
};

AccessAttr denseAccess(Value tensor) {
  return AccessAttr::get(tensor.getContext(), rowMajorStrides(shapeOf(tensor)), 0);
}

} // namespace

AttentionKernelOp attendBlockwise(DeviceBuilder &b, AttentionOp op, Value query, const KeySet &keys,
                                  ValueRange state, int64_t block, bool normalise) {
  ArrayRef<int64_t> q = shapeOf(query), v = shapeOf(keys.value);
  SmallVector<int64_t> sizes{q[0], q[2], q[3], q[1], v[1], q[4], v[3]};
  auto statistic = RankedTensorType::get(q.drop_back(), op.getScoreType());
  auto output = RankedTensorType::get({q[0], q[1], q[2], q[3], v[3]},
                                      normalise ? elementOf(query) : op.getScoreType());
  auto kernel = AttentionKernelOp::create(
      b, output, statistic, statistic, sizes, std::min(block, std::max(q[1], v[1])),
      op.getScaleAttr().getValue(), normalise, query, denseAccess(query), keys.key,
      denseAccess(keys.key), keys.value, denseAccess(keys.value), state);
  if (Attribute number = op->getAttr(kAttentionNumberAttr))
    kernel->setAttr(kAttentionNumberAttr, number);

  auto load = [&](Value tensor, ArrayRef<ScoreDim> dims) -> Value {
    std::array<int64_t, 5> strides{};
    for (auto [dim, stride] : llvm::zip(dims, rowMajorStrides(shapeOf(tensor))))
      strides[static_cast<size_t>(dim)] = stride;
    return LoadOp::create(b, tensor, AccessAttr::get(b.getContext(), strides, 0), Value());
  };
  RegionInliner regions(b, op, keys, load);
  OpBuilder::InsertionGuard guard(b);
  if (!op.getScore().empty()) {
    Block *body = b.createBlock(&kernel.getScore(), {}, op.getScoreType(), b.getLoc());
    YieldOp::create(b, regions.score(body->getArgument(0)));
  }
  if (!op.getMask().empty() || keys.padded) {
    b.createBlock(&kernel.getMask());
    YieldOp::create(b, regions.mask());
  }
  return kernel;
}

Value divideRows(DeviceBuilder &b, Value values, Value sums) {
  Value divisors = b.select(b.equal(sums, 0), b.constantLike(sums, 1), sums);
  return b.div(values, b.expand(divisors, shapeOf(values), typeOf(sums).getRank()));
}

Value weightOf(DeviceBuilder &b, Value score, Value max) {
  Value weight = b.apply<math::ExpOp>(b.sub(score, max));
  return b.select(b.equal(score, -HUGE_VAL), b.constantLike(weight, 0), weight);
}

AttentionState attendAtOnce(DeviceBuilder &b, AttentionOp op, Value query, const KeySet &keys) {
  Value scores = b.einsum("bqhgd,bkhd->bhgqk", query, keys.key, op.getScoreType());
  ArrayRef<int64_t> shape = shapeOf(scores);
  auto spread = [&](Value tensor, ArrayRef<ScoreDim> dims) {
    return b.broadcast(tensor, shape,
                       llvm::map_to_vector(dims, [](ScoreDim dim) { return int64_t(dim); }));
  };
  RegionInliner regions(b, op, keys, spread, shape);
  scores = regions.score(b.mul(scores, op.getScaleAttr().getValueAsDouble()));
  if (Value sees = regions.mask())
    scores = b.select(sees, scores, -HUGE_VAL);

  constexpr int64_t kKeys = 4;
  Value max = b.reduce(Reduction::Max, scores, kKeys);
  Value weights = weightOf(b, scores, b.expand(max, shape, kKeys));
  Value sum = b.reduce(Reduction::Sum, weights, kKeys);
  Value probabilities = b.convert(divideRows(b, weights, sum), elementOf(query));
  return {b.einsum("bhgqk,bkhe->bqhge", probabilities, keys.value), b.transpose(max, {0, 3, 1, 2}),
          b.transpose(sum, {0, 3, 1, 2})};
}

} // namespace mw
