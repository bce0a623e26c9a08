// The map between a device's local indices and a dimension's global ones.
//
// It is written once, over any type `Index` that has +, -, *, /, %, comparisons, && and `select`:
// the runtime gives it integers, and the partitioner values that build IR.
#pragma once

#include "sharding/Sharding.h"

namespace mw {

inline int64_t select(bool condition, int64_t ifTrue, int64_t ifFalse) {
  return condition ? ifTrue : ifFalse;
}

/// The global index of element `local` of `device`'s local shard, or `size` if that element is
/// padding.
template <typename Index>
Index globalIndex(const Mesh &mesh, int64_t size, std::span<const Split> splits, Index device,
                  Index local) {
  if (splits.empty())
    return local;
  const Split &split = splits.front();
  int64_t shardSize = split.shardSize(size), count = split.axis.size;
  Index inShard = globalIndex(mesh, shardSize, splits.subspan(1), device, local);
  Index place = device / mesh.stride(split.axis) % count;

  Index index = place * shardSize + inShard;
  if (split.placement == Placement::Zigzag) {
    int64_t chunk = shardSize / 2;
    index = select(inShard < chunk, place, place * -1 + (2 * count - 2)) * chunk + inShard;
  } else if (split.placement == Placement::Cyclic) {
    int64_t chunk = shardSize / split.rounds;
    index = (inShard / chunk * count + place) * chunk + inShard % chunk;
  }
  if (!isPadded(size, Splits(splits.begin(), splits.end())))
    return index;
  return select(inShard < shardSize && index < size, index, size);
}

/// Where `device` holds element `global`, or -1 if another device holds it.
template <typename Index>
Index localIndex(const Mesh &mesh, int64_t size, std::span<const Split> splits, Index device,
                 Index global) {
  Index index = global;
  auto held = global < size;
  for (const Split &split : splits) {
    int64_t shardSize = split.shardSize(size), count = split.axis.size;
    Index place = device / mesh.stride(split.axis) % count;
    if (split.placement == Placement::Zigzag) {
      int64_t chunk = shardSize / 2;
      Index number = index / chunk;
      held = held && select(number < count, number, number * -1 + (2 * count - 1)) == place;
      index = select(number < count, index % chunk, index % chunk + chunk);
    } else if (split.placement == Placement::Cyclic) {
      int64_t chunk = shardSize / split.rounds;
      held = held && index / chunk % count == place;
      index = index / (chunk * count) * chunk + index % chunk;
    } else {
      held = held && index / shardSize == place;
      index = index % shardSize;
    }
    size = shardSize;
  }
  return select(held, index, -1);
}

} // namespace mw
