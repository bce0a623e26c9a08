#include "passes/attention/DenseAttention.h"

namespace mw {
namespace {

constexpr int64_t kKeys = 4;

/// Tensors of [batch, head, group, query, key]. All but `scores` are null where the op has no such
/// thing.
struct AllScores {
  AllScores(TensorBuilder &b, AnyAttention op, const AttentionInputs &inputs) {
    scores = b.einsum("bqhgd,bkhd->bhgqk", inputs.query, inputs.key, op.getScoreType());
    ArrayRef<int64_t> shape = shapeOf(scores);
    auto spread = [&](Value tensor, ArrayRef<ScoreDim> dims) {
      return b.broadcast(tensor, shape,
                         llvm::map_to_vector(dims, [](ScoreDim dim) { return int64_t(dim); }));
    };
    ScoreCode code(b, op, inputs, spread, shape);
    scores = b.mul(scores, op.getScaleAttr().getValueAsDouble());
    if (!op.getScore().empty()) {
      SmallVector<Value> changed = code.score(scores);
      scores = changed.front();
      derivative = changed.size() > 1 ? changed.back() : Value();
    }
    sees = code.mask();
    if (sees)
      scores = b.select(sees, scores, -HUGE_VAL);
    dropout = code.dropout();
  }

  /// `values` times `factor`. What a masked pair's factor holds has no effect.
  Value times(TensorBuilder &b, Value values, Value factor) const {
    return !factor ? values : b.mul(values, sees ? b.select(sees, factor, 0) : factor);
  }

  Value scores, derivative, sees, dropout;
};

} // namespace

Value divideRows(TensorBuilder &b, Value values, Value sums) {
  Value divisors = b.select(b.equal(sums, 0), b.constantLike(sums, 1), sums);
  return b.div(values, b.expand(divisors, shapeOf(values), typeOf(sums).getRank()));
}

Value weightOf(TensorBuilder &b, Value score, Value max) {
  Value finite = b.select(b.equal(max, -HUGE_VAL), b.constantLike(max, 0), max);
  return b.apply<math::ExpOp>(b.sub(score, finite));
}

SmallVector<Value> attendAtOnce(TensorBuilder &b, AnyAttention op, const AttentionInputs &inputs) {
  AllScores all(b, op, inputs);
  Value max = b.reduce(Reduction::Max, all.scores, kKeys);
  Value weights = weightOf(b, all.scores, b.expand(max, shapeOf(all.scores), kKeys));
  Value sum = b.reduce(Reduction::Sum, weights, kKeys);
  Value kept = all.times(b, divideRows(b, weights, sum), all.dropout);
  return {b.einsum("bhgqk,bkhe->bqhge", b.convert(kept, elementOf(inputs.value)), inputs.value),
          b.transpose(max, {0, 3, 1, 2}), b.transpose(sum, {0, 3, 1, 2})};
}

SmallVector<Value> differentiateAtOnce(TensorBuilder &b, AnyAttention op,
                                       const AttentionInputs &inputs) {
  AllScores all(b, op, inputs);
  auto byRow = [&](Value statistic) { return b.transpose(statistic, {0, 2, 3, 1}); };
  auto spread = [&](Value statistic) {
    return b.expand(byRow(statistic), shapeOf(all.scores), kKeys);
  };
  auto ifSeen = [&](Value values) { return all.sees ? b.select(all.sees, values, 0) : values; };
  auto contract = [&](StringRef spec, Value lhs, Value rhs) {
    return b.einsum(spec, b.convert(lhs, elementOf(rhs)), rhs, op.getScoreType());
  };

  Value p = ifSeen(divideRows(b, weightOf(b, all.scores, spread(inputs.max)), byRow(inputs.sum)));
  Value dp = contract("bqhge,bkhe->bhgqk", inputs.outputGrad, inputs.value);
  Value ds = b.mul(p, b.sub(all.times(b, dp, all.dropout), spread(inputs.delta)));
  ds = ifSeen(b.mul(all.times(b, ds, all.derivative), op.getScaleAttr().getValueAsDouble()));
  return {contract("bhgqk,bkhd->bqhgd", ds, inputs.key),
          contract("bhgqk,bqhgd->bkhd", ds, inputs.query),
          contract("bhgqk,bqhge->bkhe", all.times(b, p, all.dropout), inputs.outputGrad)};
}

} // namespace mw
