// What can be known of an attention's mask before it runs.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// One device's queries or keys, which a kernel takes `tile` at a time.
struct TiledRun {
  int64_t size;
  int64_t tile;
  /// The position of each. It never decreases, and is the whole length for padding.
  std::function<int64_t(int64_t)> position;
};

/// The pairs of a query and a key in the tiles that the mask does not rule out. Whatever depends on
/// data is taken to rule out nothing.
int64_t countUnmaskedPairs(AnyAttention op, const TiledRun &queries, const TiledRun &keys);

/// False if the mask hides this key from this query, whatever the data.
bool maySee(AnyAttention op, int64_t query, int64_t key);

/// The fraction of all pairs that the mask leaves, roughly, to each of `parts` equal runs of
/// queries.
SmallVector<double> unmaskedFractions(AnyAttention op, int64_t parts);

} // namespace mw
