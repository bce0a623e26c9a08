// Runs attention's mask on intervals, to decide about a whole tile at once.
#pragma once

#include "codegen/cpu/emit/RegionEvaluator.h"

namespace mw::cpu {

/// Inclusive bounds, as i64s. An i1 is 0 or 1, and other integers are signed.
struct Interval {
  Expr low, high;
};

/// The mask over one tile of keys, for any tile of queries. An empty one hides nothing.
///
/// Loads, and values that depend on the query or the key alone, are bounded exactly, by a scan of
/// the tile. Where the two sides meet, interval arithmetic takes over; an op that it does not know
/// may have any value. So a tile is never wrongly called empty or full.
class MaskBounds {
public:
  /// Emits the scans of whatever does not change along `queryAxes`, once for all tiles of queries.
  MaskBounds(const Task &task, Region &mask, const Point &head, const Axis &queryAxes, Span keys);

  struct Verdict {
    Expr seesAny, seesAll;
  };
  /// `group` is `head` with the group added.
  Verdict judge(const Point &group, const Span &queries) const;

private:
  Interval bound(Value value);
  Interval scan(Value value) const;
  Interval propagate(Operation *op);

  const Task &task;
  Region &mask;
  Point base;
  Span queries, keys;
  DenseSet<Value> queryVarying, keyVarying;
  DenseMap<Value, Interval> known;
};

} // namespace mw::cpu
