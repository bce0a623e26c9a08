// Numbers the tiles of a grouped matmul's rows, although the groups' sizes are known only at run
// time.
#pragma once

#include "support/Shape.h"

namespace mw {

/// Tile t belongs to the last group g for which bounds[g] / quantum + g * gap <= t, and begins
/// `quantum` rows further on for each step beyond that. It exists if that is within the group, and
/// a multiple of `height` into it. The rows without a group are a last group.
struct RowTiles {
  /// With many rows, each group wastes at most one number. With few, each row has a number.
  RowTiles(int64_t rows, int64_t groups, int64_t height)
      : height(height), quantum(rows / height + groups + 1 < rows ? height : 1),
        gap(quantum > 1 ? 1 : 0), count(rows / quantum + (groups + 1) * gap) {}

  int64_t height, quantum, gap, count;
};

} // namespace mw
