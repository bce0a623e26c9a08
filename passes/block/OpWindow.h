// The order of the ops near one op, for passes that rewrite a long block in many places.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// MLIR numbers a whole block again after each rewrite, so asking `isBeforeInBlock` between
/// rewrites takes time that is quadratic in the block's length. A window numbers only as many ops
/// around its centre as its queries reach. It is valid until the block changes.
class OpWindow {
public:
  /// How many ops a window can span on each side: many times those of a transformer's layer.
  static constexpr int kReach = 1024;

  explicit OpWindow(Operation *centre) : front(centre), back(centre), offsets{{centre, 0}} {}

  /// How many places after the centre `op` is. Nothing if it is in another block or out of reach.
  std::optional<int> offsetOf(Operation *op);

private:
  Operation *front, *back;
  int radius = 0;
  DenseMap<Operation *, int> offsets;
};

} // namespace mw
