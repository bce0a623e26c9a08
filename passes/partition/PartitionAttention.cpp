#include "passes/partition/PartitionAttention.h"

#include "passes/attention/DenseAttention.h"
#include "passes/partition/AttentionKernels.h"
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

  SmallVector<Value> forward() {
    auto attend = [&](const AttentionInputs &inputs, ValueRange state, bool normalise) {
      return llvm::to_vector(attendBlockwise(b, op, inputs, choice.block, state, normalise));
    };
    if (choice.form == AttentionForm::Standard)
      return attendAtOnce(b, op, own);
    if (choice.isRing())
      return Ring(b, op, choice, own, machine).run(attend);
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
      return backwardRing();
    return differentiateBlockwise(b, op, own, choice.block, Value());
  }

private:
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
    Ring ring(b, op, choice, own, machine);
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
};

} // namespace

FailureOr<SmallVector<Value>> partitionAttention(DeviceBuilder &b, AnyAttention op,
                                                 ValueRange tiles, const Machine &machine) {
  std::optional<AttentionChoice> choice = getAttentionChoice(op, b.mesh);
  if (!choice)
    return op->emitOpError("has no form; run -mw-choose-attention first");
  AttentionPartitioner partitioner(b, op, *choice, tiles, machine);
  return isa<AttentionOp>(op) ? partitioner.forward() : partitioner.backward();
}

} // namespace mw
