#include "passes/partition/ShardRuns.h"

#include "passes/reshard/ShardedType.h"
#include "sharding/Exchange.h"

namespace mw {

ShardRuns::ShardRuns(DeviceBuilder &b, int64_t size, Splits given)
    : b(b), splits(std::move(given)), length(runLength(size, splits)),
      count(localSize(size, splits) / length), total(count * groupSize(axesOf(splits))) {}

Value ShardRuns::separate(Value tile, size_t dim) const {
  Shape shape = shapeOf(tile).vec();
  shape[dim] /= count;
  shape.insert(shape.begin() + static_cast<int64_t>(dim), count);
  return b.reshape(tile, shape);
}

Value ShardRuns::join(Value runs, size_t dim) const {
  Shape shape = shapeOf(runs).vec();
  shape.erase(shape.begin() + static_cast<int64_t>(dim));
  shape[dim] *= count;
  return b.reshape(runs, shape);
}

Value ShardRuns::numbers(ArrayRef<int64_t> shape, size_t dim) const {
  return b.broadcast(b.positions(total, splits), shape, static_cast<int64_t>(dim));
}

Value ShardRuns::reaches(ArrayRef<int64_t> shape, size_t dim, int64_t distance,
                         int64_t margin) const {
  Value own = numbers(shape, dim);
  return distance > 0
             ? b.lessEqual(b.constantLike(own, static_cast<double>(distance + margin)), own)
             : b.less(own, static_cast<double>(total + distance - margin));
}

/// The entries of all devices are a tensor that is sharded as the dimension is, so this is a shift
/// of it.
Value ShardRuns::send(Value entries, size_t dim, int64_t distance, StringRef cause) const {
  Layout all = replicatedLayout(shapeOf(entries));
  all.shape[dim] = total;
  all.sharding.dims[dim] = splits;
  Shape offsets(all.shape.size());
  offsets[dim] = -distance;
  return b.start(entries, makeExchange(all, all, offsets), cause);
}

Value ShardRuns::receive(Value future, size_t dim, int64_t distance, Value fill) const {
  Value arrived = b.wait(future);
  return b.select(reaches(shapeOf(arrived), dim, distance), arrived,
                  fill ? fill : b.constantLike(arrived, 0));
}

} // namespace mw
