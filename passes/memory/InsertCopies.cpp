// Copies what a loop cannot carry or stack in place.
//
// The memory plan gives a carry one piece of memory for its first value, every turn's and its last,
// and has a turn write what it stacks straight into the stack. This pass makes that safe.
// A carry that an inner loop only slices may be replaced by that loop's stack, a slice at a time.
// State is never copied: where it cannot be updated in place, the pass fails.

#include "passes/Passes.h"
#include "passes/memory/Lifetime.h"
#include "passes/memory/Updates.h"

namespace mw {

#define GEN_PASS_DEF_INSERTCOPIES
#include "passes/Passes.h.inc"

static void copy(OpOperand &operand) {
  OpBuilder builder(operand.getOwner());
  operand.set(CopyOp::create(builder, operand.get().getLoc(), operand.get()));
}

/// The loop overwrites a first value, so nothing else may need it: not later, and not the loop.
static void ownFirstValues(ScanOp scan, const UpdatePlan &updates) {
  for (OpOperand &init : scan.getInitsMutable()) {
    Value owner = ownerOf(init.get());
    if (updates.operands.contains(&init))
      continue;
    if (!isPlaceable(owner, scan->getBlock()) || lastUser(owner) != scan ||
        countUses(owner, scan) > 1)
      copy(init);
  }
}

/// If `value` is a stack that replaces a carry of the loop around its own, then that carry's slice.
static Value sliceReplacedBy(Value value) {
  auto scan = value.getDefiningOp<ScanOp>();
  auto outer = scan ? dyn_cast<ScanOp>(scan->getParentOp()) : nullptr;
  if (!outer || !value.hasOneUse() || *value.user_begin() != outer.getYield() ||
      !llvm::is_contained(scan.getStacks(), value))
    return nullptr;
  Block::BlockArgListType carries = outer.getCarries();
  unsigned index = value.use_begin()->getOperandNumber();
  for (auto [sliced, slice] : llvm::zip(scan.getSliced(), scan.getSlices()))
    if (index < carries.size() && sliced == carries[index] && sliced.hasOneUse())
      return slice;
  return nullptr;
}

static void placeYields(ScanOp scan, const UpdatePlan &updates) {
  Block *body = scan.getBody();
  // For each yielded value, the one whose memory it takes, if any. Such a slice counts as a carry.
  SmallVector<Value> carries(scan.getCarries());
  llvm::append_range(carries, llvm::map_range(scan.getStacks(), sliceReplacedBy));
  auto carryOf = [&](OpOperand &yielded) { return carries[yielded.getOperandNumber()]; };

  // A carry that is yielded in another place is saved before any carry is overwritten.
  for (OpOperand &yielded : scan.getYield()->getOpOperands())
    if (Value owner = ownerOf(yielded.get());
        owner != carryOf(yielded) && llvm::is_contained(carries, owner))
      copy(yielded);

  DenseSet<Value> placed;
  for (OpOperand &yielded : scan.getYield()->getOpOperands()) {
    Value owner = ownerOf(yielded.get()), carry = carryOf(yielded);
    if (owner == carry || updates.operands.contains(&yielded) ||
        (carry && sliceReplacedBy(yielded.get())))
      continue;
    auto isCarryFree = [&] {
      return isDeadBefore(carry, owner.getDefiningOp()) || canOverwrite(owner, carry);
    };
    if (!isPlaceable(owner, body) || updates.heirs.contains(owner) || (carry && !isCarryFree()) ||
        !placed.insert(owner).second)
      copy(yielded);
  }
}

namespace {

struct InsertCopies : impl::InsertCopiesBase<InsertCopies> {
  void runOnOperation() override {
    postponeUpdates(getOperation());
    FailureOr<UpdatePlan> updates = planUpdates(getOperation());
    if (failed(updates))
      return signalPassFailure();
    // Outer loops go last, so they see the copies that the inner ones needed.
    getOperation().walk([&](ScanOp scan) {
      ownFirstValues(scan, *updates);
      placeYields(scan, *updates);
    });
  }
};

} // namespace
} // namespace mw
