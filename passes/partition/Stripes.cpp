#include "passes/partition/Stripes.h"

#include "passes/reshard/ShardedType.h"

namespace mw {

Stripes::Stripes(DeviceBuilder &b, AnyAttention op, const AttentionChoice &choice)
    : Striping(op, choice), b(b), choice(choice), axes(axesOf(choice[ScoreDim::Query])),
      length(op.getSize(ScoreDim::Query)),
      bucket(stripe * ceilDiv(rounds + devices - std::gcd(rounds, devices), devices)) {}

Value Stripes::startAllToAll(Value buckets, size_t dim, StringRef does) {
  Shape shape = shapeOf(buckets).vec();
  shape.insert(shape.begin() + static_cast<int64_t>(dim), 1);
  Layout from = replicatedLayout(shape);
  from.shape[dim] = devices;
  Layout to = from;
  from.sharding.dims[dim] = to.sharding.dims[dim + 1] = splitsOver(axes);
  return b.start(b.reshape(buckets, shape), {CollectiveKind::AllToAll, axes, from, to},
                 choice.because(does));
}

Value Stripes::takeFromBuckets(Value future, size_t dim, Indices indices) {
  Value buckets = b.wait(future);
  Shape shape = shapeOf(buckets).vec();
  shape.erase(shape.begin() + static_cast<int64_t>(dim));
  shape[dim] = devices * bucket;
  return b.take(b.reshape(buckets, shape), dim, indices.value);
}

// A lookup clamps its indices, so a slot that has no stripe holds some token that is never read.

Value Stripes::startDealing(Value tile, size_t dim) {
  Indices slot = count(devices * bucket), own = placeOf(b.deviceId(), slot);
  Indices dealt = stripeOf(firstRound(own) + slot % bucket / stripe, slot / bucket);
  Indices token = (dealt - own * rounds) * stripe + slot % stripe;
  return startAllToAll(b.take(tile, dim, token.value), dim, "deals its tokens out in stripes");
}

Value Stripes::finishDealing(Value future, size_t dim) {
  Indices token = count(rounds * stripe), round = token / stripe;
  Indices source = stripeOf(round, placeOf(b.deviceId(), token)) / rounds;
  return takeFromBuckets(future, dim,
                         source * bucket + (round - firstRound(source)) * stripe + token % stripe);
}

Value Stripes::startCollecting(Value stripes, size_t dim) {
  Indices slot = count(devices * bucket),
          token = firstRound(slot / bucket) * stripe + slot % bucket;
  return startAllToAll(b.take(stripes, dim, token.value), dim, "collects its stripes again");
}

Value Stripes::finishCollecting(Value future, size_t dim) {
  Indices token = count(shardSize), own = placeOf(b.deviceId(), token);
  Indices dealt = own * rounds + token / stripe, round = dealt / devices;
  Indices holder = turnedIn(round, dealt % devices);
  return takeFromBuckets(future, dim,
                         holder * bucket + (round - firstRound(own)) * stripe + token % stripe);
}

Value Stripes::positions(Value device, bool hidesCopies) {
  Indices token = count(rounds * stripe), dealt = stripeOf(token / stripe, placeOf(device, token));
  Indices inShard = dealt % rounds * stripe + token % stripe, isOriginal = inShard < shardSize;
  Indices position = dealt / rounds * shardSize + select(isOriginal, inShard, shardSize - 1);
  Indices isReal = hidesCopies ? isOriginal && position < length : position < length;
  return select(isReal, position, length).value;
}

} // namespace mw
