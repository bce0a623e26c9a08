// Attention and its gradient as loops over the tiles that the mask leaves. Inside them, heads come
// before the length: queries are [b, h, g, q, d], and keys [b, h, k, d].
#include "codegen/xla/FusedKernels.h"
#include "codegen/xla/ScoreTiles.h"

namespace mw::xla {
namespace {

using Corner = ScoreTiles::Corner;

/// What both passes share. `Op` is either kernel.
template <typename Op>
class AttentionWriter {
public:
  AttentionWriter(Writer &w, Op op, Lookup lookUp, StringRef platform)
      : w(w), op(op), lookUp(lookUp), fused(chooseKernel(op, platform).name),
        tiles(w, op, op.getSizes(), op.getBlock(), fused.empty() ? 1 : kFusedTileMultiple, lookUp),
        query(byQuery(op.getQuery())), key(byKey(op.getKey())), value(byKey(op.getValue())),
        wide(getAccumulatorType(query.element())) {}

protected:
  static constexpr int64_t kKeyLength = 2;

  /// A statistic gets a last dimension of size 1.
  Tensor byQuery(Value given) {
    Shape shape = shapeOf(given).vec();
    shape.resize(kKeyDim + 1, 1);
    Tensor moved = w.transpose(w.reshape(lookUp(given), shape), "bqhgd", "bhgqd");
    return w.resize(moved, withSize(moved.shape(), kQueryDim, tiles.queries.padded()));
  }
  Tensor byKey(Value given) {
    Tensor moved = w.transpose(lookUp(given), "bkhd", "bhkd");
    return w.resize(moved, withSize(moved.shape(), kKeyLength, tiles.keys.padded()));
  }
  /// Undoes either.
  Tensor asResult(const Tensor &x, Value result) {
    bool isByQuery = x.rank() > kKeyDim;
    Tensor moved = isByQuery ? w.transpose(x, "bhgqd", "bqhgd") : w.transpose(x, "bhkd", "bkhd");
    return w.reshape(w.resize(w.convert(moved, elementOf(result)),
                              withSize(moved.shape(), 1, shapeOf(result)[1])),
                     shapeOf(result));
  }

  Tensor queriesFrom(const Tensor &x, const Tensor &start) {
    return w.dynamicSlice(x, kQueryDim, start, tiles.queries.tile);
  }
  Tensor keysFrom(const Tensor &x, const Tensor &start) {
    return w.dynamicSlice(x, kKeyLength, start, tiles.keys.tile);
  }
  Tensor zeros(Dims shape) { return w.constant(shape, wide, 0); }
  Tensor minusInfinity() { return w.constant({}, wide, -HUGE_VAL); }
  Tensor exp(const Tensor &x) { return w.apply("exponential", x); }
  /// 0 in place of -inf, so that -inf less this is not NaN.
  Tensor asShift(const Tensor &max) {
    return w.select(w.compare("EQ", max, minusInfinity()), zeros({}), max);
  }

  /// The scores, with -inf for what is not seen. For the gradient, their derivatives follow if
  /// there is a score region.
  Tensors scoresOf(const Tensor &q, const Tensor &k, const Corner &corner, const Tensor &sees) {
    Tensor products = w.einsum("bhgqd,bhkd->bhgqk", q, k);
    Tensors scores{w.mul(products, w.like(products, op.getScale().convertToDouble()))};
    if (!op.getScore().empty())
      scores = tiles.evaluate(op.getScore(), corner, scores);
    scores[0] = w.broadcast(sees ? w.select(sees, scores[0], minusInfinity()) : scores[0],
                            products.shape());
    return scores;
  }

  Tensor dropped(const Tensor &x, const Corner &corner) {
    return op.getDropout().empty() ? x : w.mul(x, tiles.evaluate(op.getDropout(), corner).front());
  }

  /// A tile that a fused kernel can take is a function of its own.
  Tensors onTile(StringRef pass, bool isMasked, const Tensors &operands, Body body) {
    if (isMasked || fused.empty())
      return body(operands);
    std::string marks = llvm::formatv(R"(mw.kernel = "{0}", mw.pass = "{1}", mw.scale = {2})",
                                      fused, pass, op.getScaleAttr());
    return w.callNew((pass + "_tile").str(), operands, marks, body);
  }

  Writer &w;
  Op op;
  Lookup lookUp;
  StringRef fused;
  ScoreTiles tiles;
  Tensor query, key, value;
  Type wide;
};

/// Its state is the sum of exp(score - max) v, the max, and the sum of exp(score - max).
class ForwardWriter : AttentionWriter<AttentionKernelOp> {
public:
  using AttentionWriter::AttentionWriter;

  Tensors write() {
    Shape rows = withSize(query.shape(), kKeyDim, 1);
    Tensors state =
        llvm::map_to_vector<2>(op.getState(), [&](Value each) { return byQuery(each); });
    if (state.empty())
      state = {zeros(withSize(rows, kKeyDim, value.shape().back())),
               w.constant(rows, wide, -HUGE_VAL), zeros(rows)};
    state = w.repeat(tiles.queries.count, state, [&](const Tensor &index, const Tensors &all) {
      return mergeIntoRows(index, all);
    });
    if (op.getNormalise())
      state[0] =
          w.select(w.compare("EQ", state[2], zeros({})), zeros({}), w.div(state[0], state[2]));
    return {asResult(state[0], op.getOutput()), asResult(state[1], op.getMax()),
            asResult(state[2], op.getSum())};
  }

private:
  Tensors mergeIntoRows(const Tensor &index, Tensors all) {
    Tensor start = w.mul(index, w.index(tiles.queries.tile)), q = queriesFrom(query, start);
    Tensors own =
        llvm::map_to_vector<2>(all, [&](const Tensor &each) { return queriesFrom(each, start); });
    own = tiles.forEachVisible(
        kQueryDim, index, own, [&](const Corner &corner, bool isMasked, const Tensors &before) {
          return merge(
              before,
              onTile("forward", isMasked, {q, keysFrom(key, corner[1]), keysFrom(value, corner[1])},
                     [&](const Tensors &x) { return attend(x[0], x[1], x[2], corner, isMasked); }));
        });
    for (auto [whole, part] : llvm::zip(all, own))
      whole = w.dynamicUpdate(whole, part, kQueryDim, start);
    return all;
  }

  Tensors attend(const Tensor &q, const Tensor &k, const Tensor &v, const Corner &corner,
                 bool isMasked) {
    Tensor scores = scoresOf(q, k, corner, isMasked ? tiles.sees(corner) : Tensor()).front();
    auto overKeys = [&](Combiner how, const Tensor &x) {
      return w.reshape(w.reduce(how, x, kKeyDim), withSize(x.shape(), kKeyDim, 1));
    };
    Tensor max = overKeys(Combiner::Max, scores), weights = exp(w.sub(scores, asShift(max)));
    return {w.einsum("bhgqk,bhke->bhgqe", w.convert(dropped(weights, corner), v.element()), v), max,
            overKeys(Combiner::Sum, weights)};
  }

  Tensors merge(const Tensors &one, const Tensors &other) {
    Tensor max = w.apply("maximum", {one[1], other[1]}), shift = asShift(max);
    Tensor first = exp(w.sub(one[1], shift)), second = exp(w.sub(other[1], shift));
    auto weighted = [&](size_t index) {
      return w.add(w.mul(one[index], first), w.mul(other[index], second));
    };
    return {weighted(0), max, weighted(2)};
  }
};

/// Takes the keys a tile at a time, and adds to the gradients of the queries that see them.
class BackwardWriter : AttentionWriter<AttentionGradKernelOp> {
public:
  using AttentionWriter::AttentionWriter;

  Tensors write() {
    byRow = {query, byQuery(op.getOutputGrad()), byQuery(op.getMax()), byQuery(op.getSum()),
             byQuery(op.getDelta())};
    Tensors gradients{op.getState() ? byQuery(op.getState()) : zeros(query.shape()),
                      zeros(key.shape()), zeros(value.shape())};
    gradients = w.repeat(tiles.keys.count, gradients, [&](const Tensor &index, const Tensors &all) {
      return addKeys(index, all);
    });
    return {asResult(gradients[0], op.getQueryGrad()), asResult(gradients[1], op.getKeyGrad()),
            asResult(gradients[2], op.getValueGrad())};
  }

private:
  Tensors addKeys(const Tensor &index, const Tensors &all) {
    Tensor start = w.mul(index, w.index(tiles.keys.tile)), k = keysFrom(key, start),
           v = keysFrom(value, start);
    auto addTile = [&](const Corner &corner, bool isMasked, const Tensors &sums) -> Tensors {
      Tensors operands{k, v};
      for (const Tensor &each : byRow)
        operands.push_back(queriesFrom(each, corner[0]));
      Tensors terms = onTile("backward", isMasked, operands,
                             [&](const Tensors &x) { return differentiate(x, corner, isMasked); });
      Tensor ofQueries = w.add(queriesFrom(sums[0], corner[0]), terms[0]);
      return {w.dynamicUpdate(sums[0], ofQueries, kQueryDim, corner[0]), w.add(sums[1], terms[1]),
              w.add(sums[2], terms[2])};
    };
    Tensors own =
        tiles.forEachVisible(kKeyDim, index, {all[0], zeros(k.shape()), zeros(v.shape())}, addTile);
    return {own[0], w.dynamicUpdate(all[1], own[1], kKeyLength, start),
            w.dynamicUpdate(all[2], own[2], kKeyLength, start)};
  }

  /// `x` is the keys, the values, and then the tile of each of `byRow`.
  Tensors differentiate(const Tensors &x, const Corner &corner, bool isMasked) {
    const Tensor &k = x[0], &v = x[1], &q = x[2], &outputGrad = x[3], &max = x[4], &sum = x[5],
                 &delta = x[6];
    Tensor sees = isMasked ? tiles.sees(corner) : Tensor(), zero = zeros({});
    Tensors scores = scoresOf(q, k, corner, sees);
    // A row whose sum is 0, as one of padding, gets weights of 0 from an infinite shift.
    Tensor hasKeys = w.compare("GT", sum, zero);
    Tensor weights = exp(w.sub(scores[0], w.select(hasKeys, max, w.like(max, HUGE_VAL))));
    weights = w.mul(weights, w.select(hasKeys, w.div(w.like(sum, 1), sum), zero));
    Tensor ofScores =
        w.mul(weights, w.sub(dropped(w.einsum("bhgqe,bhke->bhgqk", outputGrad, v), corner), delta));
    if (scores.size() > 1)
      ofScores = w.mul(ofScores, scores[1]);
    if (sees) {
      weights = w.select(sees, weights, zero);
      ofScores = w.select(sees, ofScores, zero);
    }
    ofScores =
        w.convert(w.mul(ofScores, w.like(ofScores, op.getScale().convertToDouble())), q.element());
    return {w.einsum("bhgqk,bhkd->bhgqd", ofScores, k), w.einsum("bhgqk,bhgqd->bhkd", ofScores, q),
            w.einsum("bhgqk,bhgqe->bhke", w.convert(dropped(weights, corner), q.element()),
                     outputGrad)};
  }

  /// The queries, the output's gradient, and each row's max, sum and delta.
  Tensors byRow;
};

} // namespace

Tensors writeAttention(Writer &w, AttentionKernelOp op, Lookup lookUp, StringRef platform) {
  return ForwardWriter(w, op, lookUp, platform).write();
}

Tensors writeAttention(Writer &w, AttentionGradKernelOp op, Lookup lookUp, StringRef platform) {
  return BackwardWriter(w, op, lookUp, platform).write();
}

} // namespace mw::xla
