#include "passes/partition/PartitionAttention.h"

#include "passes/attention/AttentionChoice.h"
#include "passes/reshard/ShardedType.h"

namespace mw {
namespace {

constexpr size_t kLengthDim = 1;

class AttentionPartitioner {
public:
  AttentionPartitioner(DeviceBuilder &b, AttentionOp op, AttentionChoice choice, ValueRange tiles)
      : b(b), op(op), choice(std::move(choice)), query(tiles[0]) {
    // A masked key's weight is 0, but 0 times the NaN that padding may hold is not.
    own.key = tiles[1];
    own.value = b.hidePadding(tiles[2], layoutOf(op.getValue(), b.mesh), kLengthDim, Combiner::Sum);
    own.extras = tiles.drop_front(3);
    own.padded = isPadded(op.getSize(ScoreDim::Key), keySplits());
    for (auto [positions, size, splits] :
         llvm::zip(own.positions, op.getScoreShape(), this->choice.splits))
      positions = b.positions(size, splits);
  }

  AttentionState run() {
    if (choice.form == AttentionForm::Standard)
      return attendAtOnce(b, op, query, own);
    if (keySplits().empty())
      return attend(own, {}, /*normalise=*/true);
    if (keySplits() == choice[ScoreDim::Query])
      return ring();
    return mergeAcrossDevices(attend(own, {}, /*normalise=*/false));
  }

private:
  const Splits &keySplits() const { return choice[ScoreDim::Key]; }

  AttentionState attend(const KeySet &keys, ValueRange state, bool normalise) {
    return attendBlockwise(b, op, query, keys, state, choice.block, normalise).getResults();
  }

  //===----------------------------------------------------------------------------------------===//
  // Ring
  //===----------------------------------------------------------------------------------------===//

  /// Of the n steps, the first reads this device's own keys and the last sends nothing on. Those
  /// between are a loop, so that the program's size does not depend on n.
  AttentionState ring() {
    SmallVector<Value> travellers{own.key, own.value};
    for (size_t extra : travellingExtras())
      travellers.push_back(own.extras[extra]);
    int64_t steps = groupSize(axesOf(keySplits()));

    SmallVector<Value> carries = stepAndPassOn(travellers, {}, Value());
    if (steps > 2) {
      Value hops = b.add(b.iota(steps - 2, 0), 1);
      auto loop = ScanOp::create(b, steps - 2, carries, hops, TypeRange());
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(loop.getBody());
      ValueRange held = loop.getCarries();
      YieldOp::create(b, stepAndPassOn(held.drop_back(3), held.take_back(3), loop.getSlices()[0]));
      carries = loop.getResults();
    }
    Value hops = b.constant(b.deviceId().getType(), static_cast<double>(steps - 1));
    return attend(keysAfter(hops, ValueRange(carries).drop_back(3)),
                  ValueRange(carries).take_back(3), /*normalise=*/true);
  }

  /// Gives the next travellers, and then the new state. They are sent while the kernel runs, even
  /// if it skips all its tiles.
  SmallVector<Value> stepAndPassOn(ValueRange travellers, ValueRange state, Value hops) {
    SmallVector<std::pair<Value, StringRef>> globals{{op.getKey(), "keys"},
                                                     {op.getValue(), "values"}};
    for (size_t extra : travellingExtras())
      globals.emplace_back(op.getExtras()[extra], "keys' side operand");

    SmallVector<Value> futures;
    for (auto [tile, global] : llvm::zip(travellers, globals)) {
      Layout layout = layoutOf(global.first, b.mesh);
      futures.push_back(b.start(tile,
                                {CollectiveKind::Permute, axesOf(keySplits()), layout, layout},
                                cause("passes its " + global.second + " round the ring")));
    }
    AttentionState merged = attend(keysAfter(hops, travellers), state, /*normalise=*/false);
    SmallVector<Value> next =
        llvm::map_to_vector(futures, [&](Value each) { return b.wait(each); });
    next.append(merged);
    return next;
  }

  /// The extra operands that have a key dimension but no query dimension.
  SmallVector<size_t> travellingExtras() {
    return llvm::filter_to_vector(llvm::seq(own.extras.size()), [&](size_t extra) {
      SmallVector<ScoreDim> dims = op.getDimsOfExtra(extra);
      return llvm::is_contained(dims, ScoreDim::Key) && !llvm::is_contained(dims, ScoreDim::Query);
    });
  }

  /// What this device holds after `hops`, or at first if that is null. Positions are computed, not
  /// sent, and pick the columns of the operands that stay with the queries.
  KeySet keysAfter(Value hops, ValueRange travellers) {
    KeySet keys = own;
    Value &positions = keys.positions[static_cast<size_t>(ScoreDim::Key)];
    if (hops)
      positions = b.positions(op.getSize(ScoreDim::Key), keySplits(),
                              b.ringPredecessor(axesOf(keySplits()), hops));
    keys.key = travellers[0];
    keys.value = travellers[1];
    for (auto [extra, tile] : llvm::zip(travellingExtras(), travellers.drop_front(2)))
      keys.extras[extra] = tile;
    for (auto [extra, tile] : llvm::enumerate(keys.extras)) {
      SmallVector<ScoreDim> dims = op.getDimsOfExtra(extra);
      if (llvm::is_contained(dims, ScoreDim::Key) && llvm::is_contained(dims, ScoreDim::Query))
        tile = b.take(tile, llvm::find(dims, ScoreDim::Key) - dims.begin(), positions);
    }
    return keys;
  }

  //===----------------------------------------------------------------------------------------===//
  // Split keys
  //===----------------------------------------------------------------------------------------===//

  AttentionState mergeAcrossDevices(const AttentionState &state) {
    auto combine = [&](Value tile, Combiner combiner) {
      Layout whole = layoutOf(op.getResult(), b.mesh);
      whole.shape.resize(rankOf(tile));
      whole.sharding.dims.resize(rankOf(tile));
      Layout parts = whole;
      parts.sharding.setPartial(axesOf(keySplits()), combiner);
      return b.reshard(tile, parts, whole.sharding, cause("merges each device's partial result"));
    };
    Value max = combine(state[1], Combiner::Max);
    Value weight = weightOf(b, state[1], max);
    Value sum = combine(b.mul(state[2], weight), Combiner::Sum);
    Value output = combine(b.mul(state[0], b.expand(weight, shapeOf(state[0]), 4)), Combiner::Sum);
    return {b.convert(divideRows(b, output, sum), elementOf(query)), max, sum};
  }

  std::string cause(const Twine &what) {
    return (toString(choice.form) + " attention " + what + ", since " + choice.lengthCause).str();
  }

  DeviceBuilder &b;
  AttentionOp op;
  AttentionChoice choice;
  Value query;
  KeySet own;
};

} // namespace

FailureOr<AttentionState> partitionAttention(DeviceBuilder &b, AttentionOp op, ValueRange tiles) {
  std::optional<AttentionChoice> choice = getAttentionChoice(op, b.mesh);
  if (!choice)
    return op.emitOpError("has no form; run -mw-choose-attention first");
  return AttentionPartitioner(b, op, *choice, tiles).run();
}

} // namespace mw
