#include "passes/experts/Buckets.h"

#include "passes/partition/Sorting.h"
#include "passes/reshard/ShardedType.h"
#include "sharding/AxisSets.h"

namespace mw {

static Value remainderOf(TensorBuilder &b, Value value, int64_t divisor) {
  return b.apply<arith::RemSIOp>(value, b.constantLike(value, static_cast<double>(divisor)));
}

/// The place of each of `devices` within its group along `axes`.
static Value placeInGroup(DeviceBuilder &b, Value devices, ArrayRef<Axis> axes) {
  Value place = b.constantLike(devices, 0);
  for (Axis axis : axes)
    place =
        b.add(b.mul(place, static_cast<double>(axis.size)),
              remainderOf(b, b.div(devices, static_cast<double>(b.mesh.stride(axis))), axis.size));
  return place;
}

Buckets::Buckets(DeviceBuilder &b, const DispatchPlan &plan, const ExpertSharding &sharding,
                 Value experts)
    : b(b), plan(plan), sharding(sharding) {
  // A row without an expert travels too, since work after a matmul may make something of its zeros.
  experts = b.convert(experts, b.getI64Type());
  Value hasExpert =
      b.apply<arith::CmpIOp>(arith::CmpIPredicate::ult, experts,
                             b.constantLike(experts, static_cast<double>(sharding.count)));
  Value index = b.select(hasExpert, experts, remainderOf(b, b.iota(plan.rows, 0), sharding.count));

  Value owner = b.constantLike(index, 0);
  for (int64_t size = sharding.count; const Split &split : sharding.splits) {
    size = split.shardSize(size);
    owner = b.add(owner, b.mul(b.div(index, static_cast<double>(size)),
                               static_cast<double>(b.mesh.stride(split.axis))));
    index = remainderOf(b, index, size);
  }
  localExpert = b.select(hasExpert, index, static_cast<double>(sharding.localCount()));
  bucket = placeInGroup(b, owner, plan.exchanged);
  if (!plan.summed.empty()) {
    Value own = spread(placeInGroup(b, b.deviceId(), plan.summed), owner);
    bucket = b.select(b.equal(placeInGroup(b, owner, plan.summed), own), bucket,
                      static_cast<double>(plan.peers));
  }
  if (!plan.sorts())
    return;

  Value keys = b.add(b.mul(bucket, static_cast<double>(sharding.localCount() + 1)), localExpert);
  order = argsort(b, b.convert(keys, b.getI32Type()), 0, plan.rows);
  places = argsort(b, b.convert(order, b.getI32Type()), 0, plan.rows);
  starts = countKeysBelow(b, bucket, plan.peers + 1);
}

Value Buckets::at(Value vector, Value indices) {
  std::string letters = Subscripts::alphabet(rankOf(indices));
  return b.gather("z," + letters + "->" + letters, vector, indices);
}

Buckets::Slots Buckets::fill(Value round) {
  Shape shape{plan.peers, plan.capacity};
  Value peer = b.iota(shape, 0), rows = b.iota(shape, 1), isFilled;
  if (plan.sorts()) {
    Value place = b.add(b.add(at(starts, peer), spread(round, rows)), rows);
    isFilled = b.less(place, at(starts, b.add(peer, 1)));
    rows = at(order, place);
  } else {
    isFilled = b.equal(at(bucket, rows), peer);
  }
  return {rows, b.convert(b.select(isFilled, at(localExpert, rows), -1), b.getI32Type())};
}

Value Buckets::locateRows(Value round) {
  Value slot = plan.sorts() ? b.sub(b.sub(places, at(starts, bucket)), spread(round, places))
                            : b.iota(plan.rows, 0);
  Value capacity = b.constantLike(slot, static_cast<double>(plan.capacity));
  Value isSent = b.both(b.less(bucket, static_cast<double>(plan.peers)),
                        b.apply<arith::CmpIOp>(arith::CmpIPredicate::ult, slot, capacity));
  return b.select(isSent, b.add(b.mul(bucket, capacity), slot), -1);
}

/// All devices must agree on a loop's trip count.
Value Buckets::findLongest() {
  Value counts = b.sub(b.slice(starts, 1, plan.peers), b.slice(starts, 0, plan.peers));
  std::vector<Axis> axes = sharding.rowAxes;
  llvm::append_range(axes, axesOf(sharding.splits));
  Layout parts = replicatedLayout({});
  parts.sharding.setPartial(unite(axes), Combiner::Max);
  return b.reshard(b.reduce(Reduction::Max, counts, 0), parts, Sharding::replicated(0),
                   "the devices agree on how many rounds the experts' rows take");
}

} // namespace mw
