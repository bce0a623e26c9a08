// The leading dimensions that the values of a manual region gain, and its collectives as ops on
// them.
#pragma once

#include "frontends/stablehlo/manual/ManualRegions.h"

namespace mw::stablehlo {

class DeviceDims {
public:
  DeviceDims(const Mesh &mesh, std::vector<Axis> axes) : mesh(mesh), axes(std::move(axes)) {}

  int64_t count() const { return std::ssize(axes); }
  /// Their sizes where a value differs on all devices.
  Shape all() const;
  Shape of(Value tensor) const { return shapeOf(tensor).take_front(count()).vec(); }
  /// Repeats `tensor` so that its device dimensions have these sizes.
  Value spread(TensorBuilder &b, Value tensor, ArrayRef<int64_t> sizes) const;
  /// Puts each device dimension on its axis. Other mesh axes may still shard the rest.
  Value pin(TensorBuilder &b, Value tensor) const;
  /// `sharding`, for a tensor that has these device dimensions before its own.
  Sharding prefixed(Sharding sharding, ArrayRef<int64_t> sizes) const;

  /// From a whole tensor under this sharding to each device's part, and back.
  Value enter(TensorBuilder &b, Value whole, const Sharding &sharding) const;
  Value leave(TensorBuilder &b, Value parts, const Sharding &sharding) const;

  /// The part of a device's number that these axes decide.
  Value deviceNumbers(TensorBuilder &b) const;
  /// The result of a collective, whose operand has the device dimensions already.
  Value communicate(TensorBuilder &b, Operation *collective) const;

private:
  /// The device dimensions that shard a dimension, major first.
  Shape dimsIn(const Splits &splits) const;
  /// The index of a device among all along these axes.
  int64_t indexOf(int64_t device) const;
  /// The device dimensions along which each of the groups runs, major first. Nothing if they are no
  /// such slices of the mesh.
  std::optional<Shape> dimsOfGroups(ArrayRef<int64_t> devices, int64_t size) const;
  Value inGroups(TensorBuilder &b, Operation *collective, ArrayRef<int64_t> devices,
                 int64_t size) const;
  Value permute(TensorBuilder &b, Value tensor, ArrayRef<int64_t> pairs) const;
  /// Gives each device the part of device `sources[i]`, counted as `indexOf` does. Both have one
  /// device dimension.
  static Value fetch(TensorBuilder &b, Value flat, ArrayRef<int64_t> sources);

  const Mesh &mesh;
  std::vector<Axis> axes;
};

} // namespace mw::stablehlo
