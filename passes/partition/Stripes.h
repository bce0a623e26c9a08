// Deals an attention's tokens out to the devices in stripes, and collects them again.
//
// Each device then has an even part of every document, however they are packed. The tokens stay in
// their own order outside the attention, which recurrences, convolutions and windows need.
#pragma once

#include "passes/attention/KeySchedule.h"
#include "passes/partition/DeviceBuilder.h"
#include "passes/partition/Indices.h"

namespace mw {

class Stripes : Striping {
public:
  Stripes(DeviceBuilder &b, AnyAttention op, const AttentionChoice &choice);

  /// Starts the all-to-all of a tile whose tokens are along `dim`.
  Value startDealing(Value tile, size_t dim);
  /// This device's stripes. A short one is filled with copies of its last token.
  Value finishDealing(Value future, size_t dim);
  Value startCollecting(Value stripes, size_t dim);
  Value finishCollecting(Value future, size_t dim);

  /// Of the stripes that `device` gets. Copies have the position of their original, or with
  /// `hidesCopies` that of padding.
  Value positions(Value device, bool hidesCopies);
  bool hasCopies() const { return rounds * stripe > shardSize; }

private:
  Indices count(int64_t size) { return {&b, b.iota(size, 0)}; }
  Indices placeOf(Value device, Indices like) {
    return like.with(b.broadcast(b.placeIn(axes, device), shapeOf(like.value), {}));
  }
  /// The round in which the first stripe of the shard at `place` is dealt.
  Indices firstRound(Indices place) const { return place * rounds / devices; }
  Value startAllToAll(Value buckets, size_t dim, StringRef does);
  Value takeFromBuckets(Value future, size_t dim, Indices indices);

  DeviceBuilder &b;
  const AttentionChoice &choice;
  std::vector<Axis> axes;
  int64_t length;
  /// The tokens that one device sends another: a stripe for each round that a shard takes part in.
  int64_t bucket;
};

} // namespace mw
