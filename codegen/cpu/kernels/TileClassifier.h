// Emits a mask's `MaskBounds`, with the scans that bound its inputs.
#pragma once

#include "codegen/cpu/emit/RegionEvaluator.h"
#include "ir/MaskBounds.h"

namespace mw::cpu {

/// The mask over one tile of keys, for any tile of queries. An empty mask hides nothing.
class TileClassifier {
public:
  /// Tiles of queries extend along `tileAxis`, which is all or part of `queryRows`. What does not
  /// change along `queryRows` is scanned here, once for all of them.
  TileClassifier(const Task &task, Region &mask, const Point &head, const LoopAxis &queryRows,
                 const LoopAxis &tileAxis, Span keys);

  struct Verdict {
    Expr seesAny, seesAll;
  };
  /// `group` is `head` with the rest of `queryRows` added.
  Verdict classify(const Point &group, const Span &queries) const;

private:
  Interval<Expr> scan(Value input, const Point &base, const Span &queries) const;

  const Task &task;
  Span keys;
  std::optional<MaskBounds> bounds;
  DenseMap<Value, Interval<Expr>> scannedOnce;
};

} // namespace mw::cpu
