// Copies what a loop cannot carry or stack in place.
//
// The memory plan gives a carry one piece of memory for its first value, every turn's and its last,
// and has a turn write what it stacks straight into the stack. This pass makes that safe.

#include "passes/Passes.h"
#include "passes/memory/Lifetime.h"

namespace mw {

#define GEN_PASS_DEF_INSERTCOPIES
#include "passes/Passes.h.inc"

static void copy(OpOperand &operand) {
  OpBuilder builder(operand.getOwner());
  operand.set(CopyOp::create(builder, operand.get().getLoc(), operand.get()));
}

/// Whether `owner` is written by one op of `block`, which can be told where.
static bool isPlaceable(Value owner, Block *block) {
  return isa_and_present<KernelOpInterface, StartOp, CopyOp>(owner.getDefiningOp()) &&
         owner.getParentBlock() == block;
}

/// The loop overwrites a first value, so nothing else may need it: not later, and not the loop.
static void ownFirstValues(ScanOp scan) {
  for (OpOperand &init : scan.getInitsMutable()) {
    Value owner = ownerOf(init.get());
    size_t uses = 0;
    scan.walk([&](Operation *op) {
      uses += llvm::count_if(op->getOperands(), [&](Value each) { return ownerOf(each) == owner; });
    });
    if (!isPlaceable(owner, scan->getBlock()) || lastUser(owner) != scan || uses > 1)
      copy(init);
  }
}

static void placeYields(ScanOp scan) {
  Block *body = scan.getBody();
  auto carryOf = [&](OpOperand &yielded) -> Value {
    size_t index = yielded.getOperandNumber();
    return index < scan.getNumCarries() ? scan.getCarries()[index] : Value();
  };

  // A carry that is yielded in another place is saved before any carry is overwritten.
  for (OpOperand &yielded : scan.getYield()->getOpOperands())
    if (Value owner = ownerOf(yielded.get());
        owner != carryOf(yielded) && llvm::is_contained(scan.getCarries(), owner))
      copy(yielded);

  DenseSet<Value> placed;
  for (OpOperand &yielded : scan.getYield()->getOpOperands()) {
    Value owner = ownerOf(yielded.get()), carry = carryOf(yielded);
    if (owner == carry)
      continue;
    auto isCarryFree = [&] {
      Operation *last = lastUser(carry);
      return !last || last->isBeforeInBlock(owner.getDefiningOp()) || canOverwrite(owner, carry);
    };
    if (!isPlaceable(owner, body) || (carry && !isCarryFree()) || !placed.insert(owner).second)
      copy(yielded);
  }
}

namespace {

struct InsertCopies : impl::InsertCopiesBase<InsertCopies> {
  void runOnOperation() override {
    // Outer loops go last, so they see the copies that the inner ones needed.
    getOperation().walk([](ScanOp scan) {
      ownFirstValues(scan);
      placeYields(scan);
    });
  }
};

} // namespace
} // namespace mw
