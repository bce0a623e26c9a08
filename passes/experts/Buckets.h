// Works out, on the device, which row takes which slot of which bucket in each round.
#pragma once

#include "passes/experts/DispatchPlan.h"
#include "passes/partition/DeviceBuilder.h"

namespace mw {

/// A bucket's rows are ordered by expert, and a round takes the next `capacity` of them. A round is
/// named by the number of rows that each bucket has had before it, as a tensor<i64>.
class Buckets {
public:
  /// `experts` is a vector with each row's global expert.
  Buckets(DeviceBuilder &b, const DispatchPlan &plan, const ExpertSharding &sharding,
          Value experts);

  /// Both are [peers, capacity].
  struct Slots {
    /// The row in each slot. An empty slot repeats some row.
    Value rows;
    /// Its expert among those of the bucket's device. It is out of range if the slot is empty.
    Value experts;
  };
  Slots fill(Value round);

  /// For each row, its slot among all of this round's, or -1 if it has none.
  Value locateRows(Value round);

  /// The rows in the fullest bucket of any device.
  Value findLongest();

private:
  Value at(Value vector, Value indices);
  Value spread(Value scalar, Value like) { return b.broadcast(scalar, shapeOf(like), {}); }

  DeviceBuilder &b;
  const DispatchPlan &plan;
  const ExpertSharding &sharding;
  /// For each row. Its bucket is `peers` if another device with the same rows sends it.
  Value bucket, localExpert;
  /// If the plan sorts: the rows in their order, each row's place there, and each bucket's first
  /// place.
  Value order, places, starts;
};

} // namespace mw
