// A new value can take the place of the old one in three ways, which nest:
//
//   - an op writes it once nothing needs the old one, or a kernel over each element as it reads it;
//   - a loop carries it, and each turn puts the next value in the place of the last;
//   - a loop slices the old one and stacks the new, and each turn replaces its slice.
#include "passes/memory/Updates.h"

#include "ir/Program.h"
#include "ir/State.h"
#include "passes/memory/Lifetime.h"

#include "llvm/ADT/SetVector.h"

namespace mw {

/// Moves `op` after `last`, with all between them that depends on it, unless `last` does too.
static void postpone(Operation *op, Operation *last) {
  llvm::SetVector<Operation *> moving;
  moving.insert(op);
  for (Operation *next = op; next != last;) {
    next = next->getNextNode();
    WalkResult search = next->walk([&](Operation *user) {
      auto moves = [&](Value operand) { return moving.contains(operand.getDefiningOp()); };
      return llvm::any_of(user->getOperands(), moves) ? WalkResult::interrupt()
                                                      : WalkResult::advance();
    });
    if (search.wasInterrupted())
      moving.insert(next);
  }
  if (!moving.contains(last))
    for (Operation *each : llvm::reverse(moving))
      each->moveAfter(last);
}

void postponeUpdates(func::FuncOp function) {
  Operation *terminator = function.front().getTerminator();
  for (OpOperand &result : terminator->getOpOperands()) {
    Value old = getUpdatedArgument(function, result.getOperandNumber());
    Operation *op = ownerOf(result.get()).getDefiningOp();
    if (Operation *last = old ? lastUser(old) : nullptr; op && last && op->isBeforeInBlock(last))
      postpone(op, last);
  }
}

namespace {

/// Follows one argument from its new value back to its old one.
class Succession {
public:
  Succession(BlockArgument argument, UpdatePlan &plan) : argument(argument), plan(plan) {}

  /// Has what `operand` holds take the place of `old`.
  LogicalResult inherit(OpOperand &operand, Value old) {
    Value next = ownerOf(operand.get());
    plan.operands.insert(&operand);
    if (next == old)
      return success();
    Block *block = old.getParentBlock();
    auto scan = next.getParentBlock() == block ? next.getDefiningOp<ScanOp>() : nullptr;
    if ((!scan && !isPlaceable(next, block)) || !plan.heirs.try_emplace(next, old).second)
      return refuse(operand.getOwner(), "its new value already has a place of its own");
    if (!scan)
      return canOverwrite(next, old) ? success() : requireDead(old, next.getDefiningOp());

    unsigned index = cast<OpResult>(next).getResultNumber();
    return index < scan.getNumCarries() ? carry(scan, index, old) : stack(scan, index, old);
  }

private:
  LogicalResult carry(ScanOp scan, unsigned index, Value old) {
    OpOperand &init = scan.getInitsMutable()[index];
    return success(
        succeeded(inherit(init, old)) && succeeded(requireOnlyUse(ownerOf(init.get()), scan)) &&
        succeeded(inherit(scan.getYield()->getOpOperand(index), scan.getCarries()[index])));
  }

  LogicalResult stack(ScanOp scan, unsigned index, Value old) {
    for (auto [sliced, slice] : llvm::zip(scan.getSliced(), scan.getSlices()))
      if (ownerOf(sliced) == old)
        return success(succeeded(requireOnlyUse(old, scan)) &&
                       succeeded(inherit(scan.getYield()->getOpOperand(index), slice)));
    return requireDead(old, scan);
  }

  LogicalResult requireDead(Value old, Operation *writer) {
    return isDeadBefore(old, writer) ? success() : refuseAsNeeded(old, writer);
  }

  LogicalResult requireOnlyUse(Value old, ScanOp scan) {
    return lastUser(old) == scan && countUses(old, scan) == 1 ? success()
                                                              : refuseAsNeeded(old, scan);
  }

  LogicalResult refuseAsNeeded(Value old, Operation *writer) {
    Operation *last = lastUser(old);
    if (last == writer)
      return refuse(writer, "this op reads old elements after it has written new ones");
    return refuse(writer, "its old value is still needed at " + formatLocation(last->getLoc()));
  }

  LogicalResult refuse(Operation *op, const Twine &reason) {
    return emitError(op->getLoc())
           << "argument " << argument.getArgNumber() << " cannot be updated in place: " << reason;
  }

  BlockArgument argument;
  UpdatePlan &plan;
};

} // namespace

FailureOr<UpdatePlan> planUpdates(func::FuncOp function) {
  UpdatePlan plan;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    if (BlockArgument old = getUpdatedArgument(function, result.getOperandNumber());
        old && failed(Succession(old, plan).inherit(result, old)))
      return failure();
  return plan;
}

} // namespace mw
