// Each run of a sharded length is a sequence of its own. It is summarised as an affine map of the
// state, a prefix scan of those maps gives it its first state, and it then goes on from there. The
// backward pass mirrors that.
#include "passes/recurrence/PartitionRecurrence.h"

#include "passes/recurrence/ChunkedRecurrence.h"
#include "passes/reshard/ShardedType.h"

namespace mw {
namespace {

class RecurrencePartitioner {
public:
  template <typename Op>
  RecurrencePartitioner(DeviceBuilder &b, Op op, ValueRange tiles, Chunking chunking)
      : b(b), runs(b, shapeOf(op.getValue())[1], layoutOf(op.getValue(), b.mesh).sharding.dims[1]),
        layout(layoutOf(op.getValue(), b.mesh)),
        stateShape(shapeOfState(tiles[1], tiles[2], runs.count)),
        first(op.getFirst() ? tiles[op.getDelta() ? 5 : 4] : Value()),
        local(b,
              {byRuns(tiles[0]), byRuns(tiles[1]), byRuns(tiles[2]), byRuns(tiles[3]),
               op.getDelta() ? byRuns(tiles[4]) : Value()},
              chunking),
        wide(getAccumulatorType(elementOf(op.getValue()))) {}

  SmallVector<Value> forward() {
    auto [outputs, last] = local.forward(firstStates());
    return {asTile(outputs), atEnd(last, /*reverse=*/false)};
  }

  SmallVector<Value> backward(Value ofOutputs, Value ofLast) {
    ofOutputs = byRuns(ofOutputs);
    Value states = firstStates(), ofStates = atStart(ofLast, /*reverse=*/true);
    if (runs.total > 1) {
      Value transposed = rankOf(transition) > 1 ? b.swapDims(transition, 1, 2) : transition;
      ofStates = passAlong({transposed, local.summariseBackward(ofOutputs, ofStates)}, ofStates,
                           /*reverse=*/true);
    }
    auto [of, ofFirst] = local.backward(states, ofOutputs, ofStates);
    SmallVector<Value> results;
    for (Value gradient : {of.query, of.key, of.value, of.decay, of.delta})
      if (gradient)
        results.push_back(asTile(gradient));
    if (first)
      results.push_back(atEnd(ofFirst, /*reverse=*/true));
    return results;
  }

private:
  /// [batch, run, head, group, d, e].
  static Shape shapeOfState(Value key, Value value, int64_t runs) {
    ArrayRef<int64_t> v = shapeOf(value);
    return {v[0], runs, v[2], v[3], shapeOf(key).back(), v[4]};
  }

  /// Makes each run a row of the batch. Zeros for padding leave the state as it is.
  Value byRuns(Value tile) {
    Shape shape = shapeOf(tile).vec();
    shape[0] *= runs.count;
    shape[1] = runs.length;
    return b.reshape(b.hidePadding(tile, layout, 1, Combiner::Sum), shape);
  }

  Value asTile(Value rows) {
    Shape shape = shapeOf(rows).vec();
    shape[0] /= runs.count;
    shape[1] *= runs.count;
    return b.reshape(rows, shape);
  }

  /// From "z..." to [batch, run, sequence of the run, ...], and back.
  Value withRuns(Value tensor) {
    Shape shape{stateShape[0], runs.count, stateShape[2] * stateShape[3]};
    llvm::append_range(shape, shapeOf(tensor).drop_front());
    return b.reshape(tensor, shape);
  }
  Value asSequences(Value states) {
    return b.reshape(
        states, {elementCount(ArrayRef(stateShape).take_front(4)), stateShape[4], stateShape[5]});
  }

  Value isRun(bool isLast) {
    return b.equal(runs.numbers(stateShape, 1), isLast ? static_cast<double>(runs.total - 1) : 0);
  }

  /// The states of all runs: `given`, or zeros if it is null, where the tokens begin, and zeros
  /// elsewhere.
  Value atStart(Value given, bool reverse) {
    if (!given)
      return asSequences(b.constant(RankedTensorType::get(stateShape, wide), 0));
    return asSequences(
        runs.total == 1 ? given : b.select(isRun(reverse), b.expand(given, stateShape, 1), 0));
  }

  /// The state where the tokens end, as a partial sum to which other devices give zeros.
  Value atEnd(Value states, bool reverse) {
    Shape shape = stateShape;
    shape.erase(shape.begin() + 1);
    if (runs.total == 1)
      return b.reshape(states, shape);
    return b.reduce(Reduction::Sum, b.select(isRun(!reverse), b.reshape(states, stateShape), 0), 1);
  }

  Value firstStates() {
    Value states = atStart(first, /*reverse=*/false);
    if (runs.total == 1)
      return states;
    RunSummary summary = local.summarise(states);
    transition = summary[0];
    return passAlong(summary, states, /*reverse=*/false);
  }

  /// Adds to each run's `own` state what the runs before it leave.
  Value passAlong(const RunSummary &summary, Value own, bool reverse) {
    auto compose = [&](const RunSummary &earlier, const RunSummary &later) {
      auto apply = [&](Value tensor) {
        return rankOf(later[0]) > 3
                   ? b.einsum("brzdx,brzxe->brzde", later[0], tensor)
                   : b.mul(b.broadcast(later[0], shapeOf(tensor), {0, 1, 2}), tensor);
      };
      return RunSummary{apply(earlier[0]), b.add(apply(earlier[1]), later[1])};
    };
    RunSummary before = PrefixScan{runs, 1, reverse, compose, "the recurrence"}.ofEarlierRuns(
        {withRuns(summary[0]), withRuns(summary[1])});
    return b.add(asSequences(before[1]), own);
  }

  DeviceBuilder &b;
  ShardRuns runs;
  /// That of the values.
  Layout layout;
  Shape stateShape;
  Value first;
  ChunkedRecurrence local;
  Type wide;
  /// The A of each run.
  Value transition;
};

} // namespace

SmallVector<Value> partitionRecurrence(DeviceBuilder &b, RecurrenceOp op, ValueRange tiles,
                                       Chunking chunking) {
  return RecurrencePartitioner(b, op, tiles, chunking).forward();
}

SmallVector<Value> partitionRecurrence(DeviceBuilder &b, RecurrenceGradOp op, ValueRange tiles,
                                       Chunking chunking) {
  return RecurrencePartitioner(b, op, tiles, chunking)
      .backward(tiles.drop_back().back(), tiles.back());
}

} // namespace mw
