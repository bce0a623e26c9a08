#include "passes/partition/PartitionAttention.h"

#include "passes/attention/DenseAttention.h"
#include "passes/partition/AttentionKernels.h"
#include "passes/partition/Halo.h"
#include "passes/partition/Ring.h"
#include "passes/reshard/ShardedType.h"

namespace mw {
namespace {

/// Of q and of what is shaped like it. The length is that of k and v too.
constexpr size_t kLengthDim = 1, kGroupDim = 3;

class AttentionPartitioner {
public:
  AttentionPartitioner(DeviceBuilder &b, AnyAttention op, AttentionChoice given, ValueRange tiles,
                       const Machine &machine)
      : b(b), op(op), machine(machine), choice(std::move(given)),
        own{tiles[0], tiles[1], tiles[2]} {
    own.extras = tiles.take_back(op.getExtras().size());
    for (auto [positions, size, splits] :
         llvm::zip(own.positions, op.getScoreShape(), choice.splits))
      positions = b.positions(size, splits);
    // A masked pair's weight is 0, but 0 times the NaN that padding may hold is not.
    maskPadding(ScoreDim::Key);
    zeroPadding(own.value, op.getValue(), {kLengthDim});
    if (!isa<AttentionGradOp>(op))
      return;

    std::tie(own.outputGrad, own.max, own.sum, own.delta) =
        std::tuple(tiles[3], tiles[4], tiles[5], tiles[6]);
    maskPadding(ScoreDim::Query);
    maskPadding(ScoreDim::Group);
    zeroPadding(own.key, op.getKey(), {kLengthDim});
    zeroPadding(own.query, op.getQuery(), {kLengthDim, kGroupDim});
    zeroPadding(own.outputGrad, op.getQuery(), {kLengthDim, kGroupDim});
  }

  SmallVector<Value> run() {
    if (choice.stripe > 0)
      dealOut();
    SmallVector<Value> results = isa<AttentionOp>(op) ? forward() : backward();
    if (!stripes)
      return results;
    // Outside a ring, the keys and so their gradients were never dealt out.
    size_t count = isa<AttentionOp>(op) || choice.isRing() ? results.size() : 1;
    MutableArrayRef<Value> dealt = MutableArrayRef(results).take_front(count);
    for (Value &result : dealt)
      result = stripes->startCollecting(result, kLengthDim);
    for (Value &result : dealt)
      result = stripes->finishCollecting(result, kLengthDim);
    return results;
  }

private:
  void dealOut() {
    stripes.emplace(b, op, choice);
    SmallVector<std::pair<Value *, size_t>> dealt;
    for (Value *tile : {&own.query, &own.outputGrad, &own.max, &own.sum, &own.delta})
      if (*tile)
        dealt.emplace_back(tile, kLengthDim);
    if (choice.isRing())
      dealt.append({{&own.key, kLengthDim}, {&own.value, kLengthDim}});
    for (auto [index, extra] : llvm::enumerate(own.extras)) {
      std::optional<size_t> dim = dimOfExtra(op, index, ScoreDim::Query);
      if (!dim && choice.isRing())
        dim = dimOfExtra(op, index, ScoreDim::Key);
      if (dim)
        dealt.emplace_back(&extra, *dim);
    }
    for (auto [tile, dim] : dealt)
      *tile = stripes->startDealing(*tile, dim);
    for (auto [tile, dim] : dealt)
      *tile = stripes->finishDealing(*tile, dim);

    // The copies that fill a short stripe must add to no sum: as keys, and in the backward pass as
    // queries.
    auto setPositions = [&](ScoreDim dim, bool hidesCopies) {
      own.positions[static_cast<size_t>(dim)] = stripes->positions(b.deviceId(), hidesCopies);
      if (hidesCopies && stripes->hasCopies() && !llvm::is_contained(own.padded, dim))
        own.padded.push_back(dim);
    };
    setPositions(ScoreDim::Query, /*hidesCopies=*/false);
    if (choice.isRing())
      setPositions(ScoreDim::Key, /*hidesCopies=*/true);
    if (own.outputGrad && stripes->hasCopies()) {
      Value isOriginal = b.less(stripes->positions(b.deviceId(), /*hidesCopies=*/true),
                                static_cast<double>(op.getSize(ScoreDim::Query)));
      for (Value *tile : {&own.outputGrad, &own.delta})
        *tile = b.select(b.broadcast(isOriginal, shapeOf(*tile), kLengthDim), *tile, 0);
    }
  }

  Ring makeRing() { return {b, op, choice, own, stripes ? &*stripes : nullptr, machine}; }

  /// The inputs with the device's own keys.
  AttentionInputs ownStep() {
    AttentionInputs inputs = own;
    setKeyPositions(b, op, inputs, own.positions[static_cast<size_t>(ScoreDim::Key)]);
    return inputs;
  }

  SmallVector<Value> forward() {
    auto attend = [&](const AttentionInputs &inputs, ValueRange state, bool normalise) {
      return llvm::to_vector(attendBlockwise(b, op, inputs, choice.block, state, normalise));
    };
    if (choice.form == AttentionForm::Standard)
      return attendAtOnce(b, op, own);
    if (choice.halo) {
      Halo halo(b, op, choice, own);
      SmallVector<Value> state = attend(ownStep(), {}, halo.countParts() == 0);
      for (size_t part : llvm::seq(halo.countParts()))
        state = attend(halo.inputsWith(part), state, part + 1 == halo.countParts());
      return state;
    }
    if (choice.isRing())
      return makeRing().run(attend);
    if (choice[ScoreDim::Key].empty())
      return attend(own, {}, /*normalise=*/true);
    return mergeAcrossDevices(attend(own, {}, /*normalise=*/false));
  }

  /// The rows' statistics are those of all keys, so parts need no merging. Outside a ring, the sums
  /// over what is sharded are left partial.
  SmallVector<Value> backward() {
    if (choice.form == AttentionForm::Standard)
      return differentiateAtOnce(b, op, own);
    if (choice.isRing())
      return choice.halo ? backwardHalo() : backwardRing();
    return differentiateBlockwise(b, op, own, choice.block, Value());
  }

  void maskPadding(ScoreDim dim) {
    if (isPadded(op.getSize(dim), choice[dim]))
      own.padded.push_back(dim);
  }

  void zeroPadding(Value &tile, Value like, ArrayRef<size_t> dims) {
    for (size_t dim : dims)
      tile = b.hidePadding(tile, layoutOf(like, b.mesh), dim, Combiner::Sum);
  }

  /// The state is the three gradients. That of the queries stays. Those of the keys and values
  /// follow their keys one step behind, travelling while the kernel runs, and a last hop brings
  /// them home.
  SmallVector<Value> backwardRing() {
    Ring ring = makeRing();
    auto passOn = [&](ValueRange state) {
      return std::array{ring.passOn(state[1], op.getKey(), "keys' gradients"),
                        ring.passOn(state[2], op.getValue(), "values' gradients")};
    };
    SmallVector<Value> state =
        ring.run([&](const AttentionInputs &inputs, ValueRange before, bool) {
          if (before.empty())
            return llvm::to_vector(differentiateBlockwise(b, op, inputs, choice.block, Value()));
          std::array<Value, 2> arriving = passOn(before);
          SmallVector<Value> after = differentiateBlockwise(b, op, inputs, choice.block, before[0]);
          for (auto [term, future] : llvm::zip(llvm::drop_begin(after), arriving))
            term = b.add(b.wait(future), term);
          return after;
        });
    auto [keys, values] = passOn(state);
    return {state[0], b.wait(keys), b.wait(values)};
  }

  SmallVector<Value> backwardHalo() {
    Halo halo(b, op, choice, own);
    SmallVector<Value> sums = differentiateBlockwise(b, op, ownStep(), choice.block, Value());
    SmallVector<std::array<Value, 2>> returning;
    for (size_t part : llvm::seq(halo.countParts())) {
      ValueRange terms =
          differentiateBlockwise(b, op, halo.inputsWith(part), choice.block, sums[0]);
      sums[0] = terms[0];
      returning.push_back({halo.sendBack(part, terms[1]), halo.sendBack(part, terms[2])});
    }
    for (auto [part, futures] : llvm::enumerate(returning))
      for (auto [sum, future] : llvm::zip(llvm::drop_begin(sums), futures))
        sum = halo.addReturned(part, future, sum);
    return sums;
  }

  SmallVector<Value> mergeAcrossDevices(ValueRange state) {
    auto combine = [&](Value tile, Combiner combiner) {
      Layout whole = layoutOf(op->getResult(0), b.mesh);
      whole.shape.resize(rankOf(tile));
      whole.sharding.dims.resize(rankOf(tile));
      Layout parts = whole;
      parts.sharding.setPartial(axesOf(choice[ScoreDim::Key]), combiner);
      return b.reshard(tile, parts, whole.sharding,
                       choice.because("merges each device's partial result"));
    };
    Value max = combine(state[1], Combiner::Max);
    Value weight = weightOf(b, state[1], max);
    Value sum = combine(b.mul(state[2], weight), Combiner::Sum);
    Value output = combine(b.mul(state[0], b.expand(weight, shapeOf(state[0]), 4)), Combiner::Sum);
    return {b.convert(divideRows(b, output, sum), elementOf(own.query)), max, sum};
  }

  DeviceBuilder &b;
  AnyAttention op;
  const Machine &machine;
  AttentionChoice choice;
  AttentionInputs own;
  std::optional<Stripes> stripes;
};

} // namespace

FailureOr<SmallVector<Value>> partitionAttention(DeviceBuilder &b, AnyAttention op,
                                                 ValueRange tiles, const Machine &machine) {
  std::optional<AttentionChoice> choice = getAttentionChoice(op, b.mesh);
  if (!choice)
    return op->emitOpError("has no form; run -mw-choose-attention first");
  return AttentionPartitioner(b, op, *choice, tiles, machine).run();
}

} // namespace mw
