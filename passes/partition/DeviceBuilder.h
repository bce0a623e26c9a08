// Builds the parts of a device's program that depend on where the device is in the mesh.
#pragma once

#include "ir/TensorBuilder.h"

#include <map>

namespace mw {

class DeviceBuilder : public TensorBuilder {
public:
  /// Builds into `entry`, a function's body.
  DeviceBuilder(const Mesh &mesh, Block *entry, Location location);

  const Mesh &mesh;

  /// This device's number, as a tensor<i64>.
  Value deviceId();
  /// The index of a device among those that differ from it only along these axes.
  Value placeIn(ArrayRef<Axis> group, Value member);
  /// The number of the device that is `hops` (a tensor<i64>) places before this one in a ring.
  Value ringPredecessor(ArrayRef<Axis> ring, Value hops);

  /// The global index of each element of a local shard of a dimension, or `size` for padding. The
  /// shard is that of `device`, or by default this device's own.
  Value positions(int64_t size, const Splits &splits, Value device = {});
  /// Where this device holds each of `indices`, which are global, or -1.
  Value localIndices(int64_t size, const Splits &splits, Value indices);

  /// `tile` with `combiner`'s identity in place of its padding along `dim`.
  Value hidePadding(Value tile, const Layout &layout, size_t dim, Combiner combiner);

  Value start(Value tile, const Collective &collective, StringRef cause);
  Value wait(Value future) { return WaitOp::create(*this, future); }
  /// Takes `tile` from one layout to another, by the planner's steps.
  Value reshard(Value tile, const Layout &from, const Sharding &to, StringRef cause);

private:
  Value keepOwnPart(Value tile, const Collective &slice);
  /// Runs `build` before all of the function's loops.
  Value atEntry(function_ref<Value()> build);

  Block *entry;
  Value device;
  std::map<std::pair<int64_t, Splits>, Value> ownPositions, ownValidity;
};

} // namespace mw
