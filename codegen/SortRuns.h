// The merge sort that every back end makes of a sort kernel.
//
// An entry is a key with its position, so no two in a row are equal, and any way of ordering them
// is stable. A first stage turns each chunk of a row into a sorted run, and each later stage merges
// pairs of runs. A run keeps only its k smallest entries, so the merges cost little for a small k.
#pragma once

#include "ir/Ops.h"
#include "ir/Types.h"

namespace mw {

/// The sorted runs of one stage. Those of a row follow each other, and only its last may be short.
struct SortRuns {
  /// The keys are [rows, n], and the result is [rows, k].
  int64_t rows, n, k;
  /// How many consecutive keys a run is drawn from.
  int64_t span;

  static SortRuns of(SortKernelOp op, int64_t span) {
    ArrayRef<int64_t> keys = shapeOf(op.getKeys());
    return {elementCount(keys.drop_back()), keys.back(), shapeOf(op.getResult()).back(), span};
  }

  int64_t runsPerRow() const { return ceilDiv(n, span); }
  int64_t runLength() const { return std::min(k, span); }
  int64_t entriesPerRow() const { return n / span * runLength() + std::min(k, n % span); }
  /// Whether each row is one run, whose positions are the result.
  bool isFinal() const { return span >= n; }
  SortRuns merged() const { return {rows, n, k, 2 * span}; }
};

/// The bits that an entry has for its key, and again for its position.
inline unsigned sortWordBits(SortKernelOp op) {
  return elementOf(op.getKeys()).isInteger(32) && shapeOf(op.getKeys()).back() <= INT32_MAX ? 32
                                                                                            : 64;
}

} // namespace mw
