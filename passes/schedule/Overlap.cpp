// Moves collectives apart from their waits, so that they travel while kernels run.

#include "passes/Passes.h"

namespace mw {

#define GEN_PASS_DEF_OVERLAP
#include "passes/Passes.h.inc"

static bool isLong(Operation *op) {
  return isa<MatmulKernelOp, AttentionKernelOp, AttentionGradKernelOp>(op);
}

/// Stops after one long kernel: that is enough to hide behind, and every step further would keep
/// one more gathered weight in memory. Starts never pass each other.
static void hoist(StartOp start) {
  Operation *producer = start.getInput().getDefiningOp();
  for (Operation *op = start->getPrevNode(); op && op != producer; op = op->getPrevNode()) {
    if (isa<ScanOp, StartOp>(op))
      return;
    if (isLong(op))
      return start->moveBefore(op);
  }
}

/// Takes the reshapes of the result along, since they are no real use. Stops after two long
/// kernels, as the source of a collective stays in memory until its wait.
static void sink(Operation *op) {
  for (Operation *user : llvm::to_vector(op->getUsers()))
    if (isa<ReshapeOp>(user))
      sink(user);
  Operation *first = op->getBlock()->getTerminator();
  for (Operation *user : op->getUsers())
    if (Operation *outer = op->getBlock()->findAncestorOpInBlock(*user);
        outer->isBeforeInBlock(first))
      first = outer;
  int passed = 0;
  for (Operation *next = op->getNextNode(); next != first; next = next->getNextNode())
    if (isa<ScanOp>(next) || (isa<WaitOp>(op) && isLong(next) && ++passed > 2))
      return op->moveBefore(next);
  op->moveBefore(first);
}

namespace {

struct Overlap : impl::OverlapBase<Overlap> {
  void runOnOperation() override {
    SmallVector<WaitOp> waits;
    getOperation().walk([&](WaitOp wait) { waits.push_back(wait); });
    for (WaitOp wait : waits)
      if (auto start = wait.getFuture().getDefiningOp<StartOp>())
        hoist(start);
    for (WaitOp wait : waits)
      sink(wait);
  }
};

} // namespace
} // namespace mw
