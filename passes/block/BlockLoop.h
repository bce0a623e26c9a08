// Rewrites a wide region to a loop over blocks of its tokens.
#pragma once

#include "passes/block/WideRegion.h"

namespace mw {

/// `length` tokens, taken in `tripCount` blocks of `size`. The last block may overhang.
struct Blocks {
  int64_t length, tripCount, size;

  /// Blocks of at most `limit`, which divide the length if any do that are not much shorter.
  static Blocks of(int64_t length, int64_t limit);

  bool areRagged() const { return tripCount * size != length; }
};

/// Puts a loop in place of the region's ops, which it erases. The loop gets the location of
/// `origin`.
ScanOp buildBlockLoop(const WideRegion &region, Blocks blocks, Operation *origin);

} // namespace mw
