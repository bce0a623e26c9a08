// The runs of consecutive indices that a device holds of a sharded dimension, and messages from one
// run to another.
#pragma once

#include "passes/partition/DeviceBuilder.h"

namespace mw {

/// A tensor with an *entry* for each run has `count` of them along one dimension.
class ShardRuns {
public:
  ShardRuns(DeviceBuilder &b, int64_t size, Splits splits);

  /// Splits dimension `dim` of a tile into the runs and their elements, and joins them again.
  Value separate(Value tile, size_t dim) const;
  Value join(Value runs, size_t dim) const;

  /// The global number of each element's run, in a tensor of this shape.
  Value numbers(ArrayRef<int64_t> shape, size_t dim) const;
  /// Whether there is a run `distance` before each element's own, leaving out `margin` runs at that
  /// end. A negative distance looks at later runs.
  Value reaches(ArrayRef<int64_t> shape, size_t dim, int64_t distance, int64_t margin = 0) const;

  /// Starts to send each entry to the run that is `distance` later. One that no run sends to holds
  /// garbage.
  Value send(Value entries, size_t dim, int64_t distance, StringRef cause) const;
  /// Waits for that, and puts `fill` in place of the garbage.
  Value receive(Value future, size_t dim, int64_t distance, Value fill = {}) const;

  DeviceBuilder &b;
  const Splits splits;
  /// The elements of a run; the runs on a device; and those on all devices.
  const int64_t length, count, total;
};

} // namespace mw
