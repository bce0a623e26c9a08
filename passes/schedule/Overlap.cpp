// Moves collectives apart from their waits, so that they travel while kernels run.

#include "ir/Phase.h"
#include "passes/Passes.h"
#include "passes/schedule/Work.h"

namespace mw {

#define GEN_PASS_DEF_OVERLAP
#include "passes/Passes.h.inc"

/// The first op of its block that uses what `op` gives, or else the last op.
static Operation *firstUser(Operation *op) {
  Operation *first = op->getBlock()->getTerminator();
  for (Operation *user : op->getUsers())
    if (Operation *outer = op->getBlock()->findAncestorOpInBlock(*user);
        outer->isBeforeInBlock(first))
      first = outer;
  return first;
}

/// Passes one long kernel: that is enough to hide behind, and every step further would keep one
/// more gathered weight in memory. Links serve starts in their order, so it also passes those
/// nearby that are needed later than it, as the sum of a weight's gradient is, and no others.
static void hoist(StartOp start, WaitOp wait) {
  Operation *producer = start.getInput().getDefiningOp(), *place = nullptr;
  int passed = 0;
  for (Operation *op = start->getPrevNode(); op && op != producer; op = op->getPrevNode()) {
    auto other = dyn_cast<StartOp>(op);
    passed += isLong(op) ? 1 : 0;
    if (isControlFlow(op) || passed > 2 || (other && firstUser(other)->isBeforeInBlock(wait)))
      break;
    if (other || (isLong(op) && passed == 1))
      place = op;
  }
  if (place)
    start->moveBefore(place);
}

/// Takes the reshapes of the result along, since they are no real use. Stops after two long
/// kernels, as the source of a collective stays in memory until its wait.
static void sink(Operation *op) {
  for (Operation *user : llvm::to_vector(op->getUsers()))
    if (isa<ReshapeOp>(user))
      sink(user);
  Operation *first = firstUser(op);
  int passed = 0;
  for (Operation *next = op->getNextNode(); next != first; next = next->getNextNode())
    if (isControlFlow(next) || (isa<WaitOp>(op) && isLong(next) && ++passed > 2))
      return op->moveBefore(next);
  op->moveBefore(first);
}

/// Whether it moves activations, and nothing hides it.
static bool isExposed(StartOp start, WaitOp wait) {
  return phaseOf(start.getOperation()) != Phase::Gradient &&
         start->getBlock() == wait->getBlock() &&
         std::none_of(start->getIterator(), wait->getIterator(),
                      [](Operation &op) { return isLong(&op) || isLoop(&op); });
}

/// Takes the weights' gradients that are made just before or after a collective of activations to
/// its wait. Nothing needs them soon, whereas all else needs the collective.
static void fill(StartOp start, WaitOp wait) {
  auto isSpare = [](Operation *op) {
    return isa<MatmulKernelOp>(op) && phaseOf(op) == Phase::Gradient;
  };
  auto isBoundary = [&](Operation *op) {
    return !op || isControlFlow(op) || isa<StartOp, AttentionKernelOp, AttentionGradKernelOp>(op);
  };
  SmallVector<Operation *> spare;
  for (Operation *op = start->getPrevNode(); !isBoundary(op); op = op->getPrevNode())
    if (isSpare(op) && wait->isBeforeInBlock(firstUser(op)))
      spare.insert(spare.begin(), op);
  for (Operation *op = wait->getNextNode(); !isBoundary(op); op = op->getNextNode())
    if (isSpare(op) && llvm::all_of(cast<KernelOpInterface>(op).getBuffers(), [&](Value buffer) {
          Operation *producer = buffer.getDefiningOp();
          return !producer || producer == op || producer->getBlock() != wait->getBlock() ||
                 producer->isBeforeInBlock(wait);
        }))
      spare.push_back(op);
  for (Operation *op : spare)
    op->moveBefore(wait);
}

namespace {

struct Overlap : impl::OverlapBase<Overlap> {
  void runOnOperation() override {
    SmallVector<WaitOp> waits;
    getOperation().walk([&](WaitOp wait) { waits.push_back(wait); });
    for (WaitOp wait : waits)
      sink(wait);
    for (WaitOp wait : waits)
      if (auto start = wait.getFuture().getDefiningOp<StartOp>())
        hoist(start, wait);
    for (WaitOp wait : waits)
      if (auto start = wait.getFuture().getDefiningOp<StartOp>(); start && isExposed(start, wait))
        fill(start, wait);
  }
};

} // namespace
} // namespace mw
