#include "passes/partition/Halo.h"

#include "passes/partition/AttentionKernels.h"
#include "passes/partition/Indices.h"

namespace mw {

Halo::Halo(DeviceBuilder &b, AnyAttention op, const AttentionChoice &choice,
           const AttentionInputs &given)
    : b(b), op(op), choice(choice), own(given),
      runs(b, op.getSize(ScoreDim::Key), choice[ScoreDim::Key]),
      parts(partsOfHalo(*choice.halo, runs.length)) {
  for (const HaloPart &part : parts) {
    SmallVector<Value> &sent = futures.emplace_back();
    for (auto [tile, dim] : keySide(own)) {
      Value keys = b.sliceAlong(runs.separate(*tile, dim), dim + 1, part.first, part.count);
      sent.push_back(
          runs.send(keys, dim, part.distance,
                    choice.because("fetches the keys and values within its mask's reach")));
    }
  }
}

SmallVector<std::pair<Value *, size_t>> Halo::keySide(AttentionInputs &inputs) {
  SmallVector<std::pair<Value *, size_t>> found{{&inputs.key, 1}, {&inputs.value, 1}};
  for (auto [index, extra] : llvm::enumerate(inputs.extras))
    if (std::optional<size_t> dim = dimOfExtra(op, index, ScoreDim::Key);
        dim && !dimOfExtra(op, index, ScoreDim::Query))
      found.emplace_back(&extra, *dim);
  return found;
}

/// A key that lies beyond either end of the length, or that the device has anyway, counts as
/// padding.
Value Halo::positionsOf(const HaloPart &part) {
  Shape shape{runs.count, part.count};
  int64_t size = op.getSize(ScoreDim::Key);
  Indices starts = Indices{&b, b.positions(runs.total, runs.splits)} * runs.length;
  Indices own = starts.with(b.iota(shape, 0)),
          positions = starts.with(b.broadcast(starts.value, shape, 0));
  positions =
      positions + starts.with(b.iota(shape, 1)) + (part.first - part.distance * runs.length);

  Indices kept = select(positions * -1 < 1 && positions < size, positions, size);
  for (int64_t other : llvm::seq(runs.count > 1 ? runs.count : 0)) {
    Indices offset =
        positions -
        starts.with(b.broadcast(b.reshape(b.slice(starts.value, other, 1), {}), shape, {}));
    auto isWithin = [&](Reach around) {
      return offset * -1 < around.back + 1 && offset < runs.length + around.ahead;
    };
    Indices isLeft = select(own < other + 1, isWithin(leftToRun(other, other, *choice.halo)),
                            isWithin(leftToRun(other, other + 1, *choice.halo)));
    kept = select(isLeft, kept.constant(size), kept);
  }
  return runs.join(kept.value, 0);
}

AttentionInputs Halo::inputsWith(size_t index) {
  const HaloPart &part = parts[index];
  AttentionInputs inputs = own;
  inputs.haloPart = index;
  for (auto [tensor, future] : llvm::zip(keySide(inputs), futures[index]))
    *tensor.first = runs.join(runs.receive(future, tensor.second, part.distance), tensor.second);

  setKeyPositions(b, op, inputs, positionsOf(part));
  if (!llvm::is_contained(inputs.padded, ScoreDim::Key))
    inputs.padded.push_back(ScoreDim::Key);
  return inputs;
}

Value Halo::sendBack(size_t part, Value gradient) {
  return runs.send(runs.separate(gradient, 1), 1, -parts[part].distance,
                   choice.because("returns the gradients of the keys and values that it fetched"));
}

Value Halo::addReturned(size_t part, Value future, Value gradient) {
  Value all = runs.separate(gradient, 1), returned = runs.receive(future, 1, -parts[part].distance);
  Shape offsets(rankOf(all));
  offsets[2] = parts[part].first;
  return runs.join(b.add(all, b.pad(returned, offsets, shapeOf(all), 0)), 1);
}

} // namespace mw
