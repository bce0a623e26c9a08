#include "passes/DeadCode.h"

#include "mlir/IR/Iterators.h"

namespace mw {

void eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace mw
