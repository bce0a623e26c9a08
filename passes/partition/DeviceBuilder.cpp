#include "passes/partition/DeviceBuilder.h"

#include "passes/partition/Indices.h"
#include "sharding/Indexing.h"
#include "sharding/Reshard.h"

namespace mw {

DeviceBuilder::DeviceBuilder(const Mesh &mesh, Block *entry, Location location)
    : TensorBuilder(location, entry, entry->end()), mesh(mesh), entry(entry) {}

Value DeviceBuilder::atEntry(function_ref<Value()> build) {
  InsertionGuard guard(*this);
  if (getBlock() != entry)
    setInsertionPoint(entry->findAncestorOpInBlock(*getBlock()->getParentOp()));
  return build();
}

Value DeviceBuilder::deviceId() {
  if (!device)
    device =
        atEntry([&] { return DeviceIdOp::create(*this, RankedTensorType::get({}, getI64Type())); });
  return device;
}

Value DeviceBuilder::placeIn(ArrayRef<Axis> group, Value member) {
  Indices id{this, member}, place = id.constant(0);
  for (Axis axis : group)
    place = place * axis.size + id / mesh.stride(axis) % axis.size;
  return place.value;
}

Value DeviceBuilder::ringPredecessor(ArrayRef<Axis> ring, Value hops) {
  Indices self{this, deviceId()}, place = self.with(placeIn(ring, deviceId()));
  int64_t count = groupSize(ring);
  place = (place + count + self.with(hops) * -1) % count;

  // Only its coordinates along the ring are ever read, so the others are left at 0.
  Indices other = self.constant(0);
  for (Axis axis : llvm::reverse(ring)) {
    other = other + place % axis.size * mesh.stride(axis);
    place = place / axis.size;
  }
  return other.value;
}

Value DeviceBuilder::positions(int64_t size, const Splits &splits, Value holder) {
  auto build = [&](Value id) {
    int64_t local = localSize(size, splits);
    Indices ids{this, broadcast(id, local, {})};
    return globalIndex(mesh, size, splits, ids, ids.with(iota(local, 0))).value;
  };
  if (holder)
    return build(holder);
  Value &own = ownPositions[{size, splits}];
  if (!own)
    own = atEntry([&] { return build(deviceId()); });
  return own;
}

Value DeviceBuilder::localIndices(int64_t size, const Splits &splits, Value indices) {
  Indices ids{this, broadcast(deviceId(), shapeOf(indices), {})};
  return localIndex(mesh, size, splits, ids, ids.with(indices)).value;
}

Value DeviceBuilder::hidePadding(Value tile, const Layout &layout, size_t dim, Combiner combiner) {
  int64_t size = layout.shape[dim];
  const Splits &splits = layout.sharding.dims[dim];
  if (!isPadded(size, splits))
    return tile;
  Value &valid = ownValidity[{size, splits}];
  if (!valid)
    valid = atEntry([&] { return less(positions(size, splits), static_cast<double>(size)); });
  Value keep = broadcast(valid, shapeOf(tile), static_cast<int64_t>(dim));
  return select(keep, tile, identity(tile.getType(), combiner));
}

Value DeviceBuilder::start(Value tile, const Collective &collective, StringRef cause) {
  return StartOp::create(*this, tile, collective, mesh, cause);
}

/// A slice is a lookup, which can fuse with what uses it.
Value DeviceBuilder::keepOwnPart(Value tile, const Collective &slice) {
  for (size_t dim = 0; dim < slice.from.shape.size(); ++dim) {
    const Splits &from = slice.from.sharding.dims[dim], &to = slice.to.sharding.dims[dim];
    if (from == to)
      continue;
    int64_t size = slice.from.shape[dim];
    Value indices = positions(size, to);
    if (!from.empty())
      indices = atEntry([&] { return localIndices(size, from, indices); });
    tile = take(tile, dim, indices);
  }
  return tile;
}

Value DeviceBuilder::reshard(Value tile, const Layout &from, const Sharding &to, StringRef cause) {
  for (const Collective &step : planReshard(mesh, from.shape, from.sharding, to))
    tile = step.kind == CollectiveKind::Slice ? keepOwnPart(tile, step)
                                              : wait(start(tile, step, cause));
  return tile;
}

} // namespace mw
