// The ops of a random program that stand for whole layers: attention, recurrences and experts.
#pragma once

#include "tests/unit/property/ProgramDraft.h"

namespace mw {

class LayerDraft : protected ProgramDraft {
protected:
  using ProgramDraft::ProgramDraft;

  Value attention(Value x) {
    int64_t batch = dice.between(1, 2), heads = dice.between(1, 4), group = dice.between(1, 3);
    int64_t keys = dice.oneIn(4) ? dice.between(20, 80) : size();
    int64_t queries = dice.oneIn(4) ? dice.between(1, keys) : keys, depth = size();
    Shape headDims = dice.oneIn(2) ? Shape{heads, group} : Shape{heads * group};
    Shape queryShape{batch, queries, depth};
    queryShape.insert(queryShape.begin() + 2, headDims.begin(), headDims.end());

    Value query = b.add(declare(queryShape, element), squash(fit(x, queryShape)));
    Value key = declare({batch, keys, heads, depth}, element);
    Value value = dice.oneIn(4) ? key : operand({batch, keys, heads, size()});
    auto op = AttentionOp::create(b, dice.oneIn(6) ? query : shard(query, 1), key, value);

    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op);
    op.setCausal(dice.oneIn(2));
    if (dice.oneIn(3))
      op.setWindow(dice.between(1, keys));
    if (dice.oneIn(4))
      op.setScaleAttr(b.getF64FloatAttr(0.3));
    if (dice.oneIn(4))
      op.setSoftcapAttr(b.getF64FloatAttr(2));
    if (dice.oneIn(5))
      op.getAlibiMutable().assign(b.mul(b.convert(integers(headDims, 0, 4), element), 0.125));
    if (dice.oneIn(4))
      op.getPaddingMutable().assign(declare({batch, keys}, b.getI1Type()));
    if (dice.oneIn(5))
      op.getLengthsMutable().assign(integers({batch}, 0, keys + 1));
    if (dice.oneIn(4))
      op.getDocumentsMutable().assign(integers({batch, keys}, 0, 2));
    if (dice.oneIn(2))
      addRegions(op);
    return op.getResult();
  }

  /// Each region depends on the positions, and on an extra operand over any dimensions.
  void addRegions(AttentionOp op) {
    std::string letters;
    Shape extra;
    for (int64_t dim : dice.sample(dice.between(0, 3), 5)) {
      letters += AttentionOp::kScoreLetters[dim];
      extra.push_back(op.getScoreShape()[dim]);
    }
    op.addExtra(b.convert(integers(extra, 0, 3), b.getI64Type()), letters);

    auto openWithThirds = [&](Region &region, TypeRange first) {
      Block *block = b.createBlock(&region, {}, first, SmallVector(first.size(), b.getLoc()));
      Value sum = block->addArgument(b.getI64Type(), b.getLoc());
      for (int64_t dim : dice.sample(dice.between(0, 2), 5))
        sum = b.add(sum, PositionOp::create(b, static_cast<ScoreDim>(dim)));
      return b.apply<arith::RemSIOp>(sum, b.constantLike(sum, 3));
    };
    if (dice.oneIn(2)) {
      Value bias = b.convert(openWithThirds(op.getScore(), element), element);
      YieldOp::create(b, b.add(b.mul(op.getScore().getArgument(0), b.add(bias, -0.5)), bias));
    }
    if (dice.oneIn(2))
      YieldOp::create(b, b.less(openWithThirds(op.getMask(), {}), 2));
    if (dice.oneIn(3))
      YieldOp::create(b, b.convert(openWithThirds(op.getDropout(), {}), element));
  }

  Value attentionWithSinks(Value x) {
    auto op = attention(x).getDefiningOp<AttentionOp>();
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op);
    op.setSinks(declare(shapeOf(op.getQuery()).drop_front(2).drop_back(), element));
    return op.getResult();
  }

  /// Rows that are long enough for halos, stripes and several chunks, with a sharded length.
  Value longRows(Value x) {
    Shape shape{dice.between(1, 2), dice.between(30, 150), dice.between(1, 3), size()};
    return shard(b.add(declare(shape, element), squash(fit(x, shape))), 1);
  }

  /// [batch, length] of i1, for rows like these.
  Value documentStarts(Value rows) {
    return b.equal(integers(shapeOf(rows).take_front(2), 0, dice.between(2, 60)), 0);
  }

  Value attendWithin(Value rows, Value starts) {
    Value ids = CumsumOp::create(b, b.convert(starts, b.getI32Type()), 1);
    Value key = declare(shapeOf(rows), element), sinks = declare(shapeOf(rows)[2], element);
    auto op = AttentionOp::create(b, rows, key, dice.oneIn(2) ? key : rows);
    op.setCausal(!dice.oneIn(4));
    if (!dice.oneIn(4))
      op.getDocumentsMutable().assign(ids);
    if (dice.oneIn(2))
      op.setWindow(dice.between(1, 40));
    if (dice.oneIn(2))
      op.setSinks(sinks);
    if (dice.oneIn(4)) {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPoint(op);
      addRegions(op);
    }
    return op.getResult();
  }

  /// Keys are no longer than 1, which keeps the delta rule stable.
  RecurrenceOp recurWithin(Value rows, Value starts) {
    Shape scalars = shapeOf(rows).drop_back().vec();
    scalars.push_back(dice.between(1, 3));
    Shape values = scalars;
    values.push_back(size());
    int64_t depth = shapeOf(rows).back();
    Value key = b.div(squash(declare(shapeOf(rows), element)), std::sqrt(depth));
    Value decay =
        b.mul(b.apply<LogisticOp>(declare(scalars, element)), dice.pick<double>({-0.05, -0.5, -8}));
    if (starts) {
      Value restarts = b.broadcast(starts, scalars, {0, 1});
      decay = b.select(restarts, b.constantLike(decay, -HUGE_VAL), decay);
    }
    Value delta = dice.oneIn(3) ? Value() : b.apply<LogisticOp>(declare(scalars, element));
    Value first = dice.oneIn(2)
                      ? Value()
                      : declare({values[0], values[2], values[3], depth, values[4]}, element);
    Value value = b.mul(declare(values, element), 0.25);
    return RecurrenceOp::create(b, rows, key, dice.oneIn(3) ? shard(value) : value, decay, delta,
                                first);
  }

  Value recurrence(Value x) {
    Value rows = longRows(x);
    RecurrenceOp op = recurWithin(rows, dice.oneIn(2) ? documentStarts(rows) : Value());
    if (dice.oneIn(2))
      pool.push_back(op.getLast());
    return op.getResult();
  }

  Value packedAttention(Value x) {
    Value rows = longRows(x);
    return attendWithin(rows, documentStarts(rows));
  }

  Value packedHybrid(Value x) {
    Value rows = longRows(x), starts = documentStarts(rows);
    return recurWithin(attendWithin(attendWithin(rows, starts), starts), starts).getResult();
  }

  /// Tokens "ble", and the groups "blc" of their choices, of which some are none.
  struct Routed {
    Value tokens, groups;
    int64_t count, width;
  };

  Routed route(Value x) {
    Shape tokens{dice.between(1, 3), dice.oneIn(2) ? dice.between(20, 50) : size(), size()};
    int64_t count = size(), low = dice.between(-1, count - 1);
    // A narrow range sends many rows to one device.
    Value groups = dice.oneIn(2)
                       ? integers({tokens[0], tokens[1], dice.between(1, 3)}, low, low + 2)
                       : integers({tokens[0], tokens[1], 2}, -1, count + 1);
    Value rows = b.add(declare(tokens, element), squash(fit(x, tokens)));
    return {dice.oneIn(3) ? rows : shard(rows, dice.below(2)), groups, count, tokens[2]};
  }

  Value matrices(ArrayRef<int64_t> shape) {
    Value declared = declare(shape, element);
    return dice.oneIn(4) ? declared : shard(declared, 0);
  }

  Value projectUp(const Routed &routed, int64_t wide) {
    bool isTransposed = dice.oneIn(2);
    Shape shape{routed.count, routed.width, wide};
    if (isTransposed)
      std::swap(shape[1], shape[2]);
    return b.groupedMatmul(isTransposed ? "ble,xfe->blcf" : "ble,xef->blcf", routed.tokens,
                           matrices(shape), "blc", routed.groups);
  }

  /// A mean, since a sum would saturate the next tanh, whose derivative then has few digits.
  Value groupedMatmul(Value x) {
    Routed routed = route(x);
    return b.div(projectUp(routed, size()), static_cast<double>(routed.width));
  }

  Value experts(Value x) {
    Routed routed = route(x);
    int64_t wide = size();
    Value hidden = squash(projectUp(routed, wide));
    if (dice.oneIn(2))
      hidden =
          b.mul(hidden, b.expand(declare(shapeOf(routed.groups), element), shapeOf(hidden), 3));
    return b.groupedMatmul("blcf,xef->ble", hidden, matrices({routed.count, routed.width, wide}),
                           "blc", routed.groups);
  }

  Value sumByGroup(Value x) {
    Routed routed = route(x);
    Shape rows = shapeOf(routed.groups);
    rows.push_back(size());
    auto type = RankedTensorType::get({routed.count, rows.back(), routed.width}, element);
    Value sums = GroupedMatmulOp::create(b, type, "blcf,ble->xfe", declare(rows, element),
                                         routed.tokens, "blc", routed.groups);
    return dice.oneIn(3) ? sums : shard(sums, 0);
  }
};

} // namespace mw
