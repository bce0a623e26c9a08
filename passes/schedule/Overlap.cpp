// Moves collectives apart from their waits, so that transfers overlap kernels.

#include "ir/Phase.h"
#include "passes/Passes.h"
#include "passes/schedule/Work.h"

namespace mw {

#define GEN_PASS_DEF_OVERLAP
#include "passes/Passes.h.inc"

/// Whether `op`, or an op inside it, reads a result of one of `producers`.
static bool readsFrom(Operation *op, ArrayRef<Operation *> producers) {
  return usesAny(op,
                 [&](Value value) { return llvm::is_contained(producers, value.getDefiningOp()); });
}

/// The number of each start's wait, in program order.
using WaitOrder = DenseMap<Operation *, size_t>;

/// Passes one long kernel: that is enough to hide behind, and every step further would keep one
/// more gathered weight in memory. Links serve starts in their order, so it also passes those
/// nearby that are needed later than it, as the sum of a weight's gradient is, and no others.
static void hoist(StartOp start, const WaitOrder &order) {
  Operation *producer = start.getInput().getDefiningOp(), *place = nullptr;
  int passed = 0;
  for (Operation *op = start->getPrevNode(); op && op != producer; op = op->getPrevNode()) {
    bool isStart = isa<StartOp>(op);
    passed += isLong(op) ? 1 : 0;
    if (isControlFlow(op) || passed > 2 || (isStart && order.lookup(op) < order.lookup(start)))
      break;
    if (isStart || (isLong(op) && passed == 1))
      place = op;
  }
  if (place)
    start->moveBefore(place);
}

/// Takes the reshapes of the result along, since they are no real use. Stops after two long
/// kernels, as the source of a collective stays in memory until its wait.
static void sink(WaitOp wait) {
  SmallVector<Operation *> moving{wait};
  Operation *next = wait->getNextNode();
  for (int passed = 0; next->getNextNode() && !isControlFlow(next); next = next->getNextNode()) {
    bool reads = readsFrom(next, moving);
    if (reads && isa<ReshapeOp>(next))
      moving.push_back(next);
    else if (reads || (isLong(next) && ++passed > 2))
      break;
  }
  for (Operation *op : moving)
    op->moveBefore(next);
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
  SmallVector<Operation *> spare, passed;
  for (Operation *op = start->getPrevNode(); !isBoundary(op); op = op->getPrevNode())
    if (isSpare(op) && std::none_of(op->getIterator(), wait->getIterator(),
                                    [&](Operation &later) { return readsFrom(&later, op); }))
      spare.insert(spare.begin(), op);
  for (Operation *op = wait; !isBoundary(op); op = op->getNextNode()) {
    if (isSpare(op) && !readsFrom(op, passed))
      spare.push_back(op);
    passed.push_back(op);
  }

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
    WaitOrder order;
    getOperation().walk(
        [&](WaitOp wait) { order.try_emplace(wait.getFuture().getDefiningOp(), order.size()); });
    for (WaitOp wait : waits)
      if (auto start = wait.getFuture().getDefiningOp<StartOp>())
        hoist(start, order);
    for (WaitOp wait : waits)
      if (auto start = wait.getFuture().getDefiningOp<StartOp>(); start && isExposed(start, wait))
        fill(start, wait);
  }
};

} // namespace
} // namespace mw
