// What can be known of an attention's mask before it runs.
#pragma once

#include "ir/MaskBounds.h"
#include "passes/attention/AttentionChoice.h"

namespace mw {

/// One device's queries or keys, which a kernel takes `tile` at a time.
struct TiledRun {
  int64_t size;
  int64_t tile;
  /// The position of each. It never decreases, and is the whole length for padding.
  std::function<int64_t(int64_t)> position;
};

/// The bounds of an extra operand's elements over some queries and keys, if its data is known.
using ExtraBounds =
    std::function<Interval<int64_t>(Interval<int64_t> queries, Interval<int64_t> keys)>;

/// The pairs of a query and a key in the tiles that the mask does not rule out. `known` is empty,
/// or has an entry, perhaps null, for each extra operand. Whatever depends on other data is taken
/// to rule out nothing.
int64_t countUnmaskedPairs(AnyAttention op, const TiledRun &queries, const TiledRun &keys,
                           ArrayRef<ExtraBounds> known = {});

/// The mask's reach from all runs of `run` queries, whatever the data. Nothing if it is over
/// `limit` on either side.
std::optional<Reach> findReach(AnyAttention op, int64_t run, int64_t limit);

/// Whether the mask reads data of the query and data of the key, as that of packed documents does.
bool comparesTokens(AnyAttention op);

/// False if the mask hides this key from this query, whatever the data.
bool maySee(AnyAttention op, int64_t query, int64_t key);

/// The fraction of all pairs that the mask leaves, roughly, to each of `parts` equal runs of
/// queries.
SmallVector<double> unmaskedFractions(AnyAttention op, int64_t parts);

} // namespace mw
