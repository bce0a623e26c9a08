#include "passes/block/OpWindow.h"

namespace mw {

std::optional<int> OpWindow::offsetOf(Operation *op) {
  if (op->getBlock() != front->getBlock())
    return std::nullopt;
  while (!offsets.contains(op)) {
    if (radius == kReach)
      return std::nullopt;
    ++radius;
    if (Operation *previous = front->getPrevNode())
      offsets[front = previous] = -radius;
    if (Operation *next = back->getNextNode())
      offsets[back = next] = radius;
  }
  return offsets.at(op);
}

} // namespace mw
