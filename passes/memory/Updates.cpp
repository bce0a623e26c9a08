// A new value can take the place of the old one in four ways, which nest:
//
//   - an op writes it once nothing needs the old one, or a kernel over each element as it reads it;
//   - a loop carries it, and each iteration puts the next value in the place of the last;
//   - a loop slices the old one and stacks the new, and each iteration replaces its slice;
//   - a branch gives it, and each region replaces the old one or yields it as it is.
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
    if (usesAny(next, [&](Value operand) { return moving.contains(operand.getDefiningOp()); }))

      moving.insert(next);
  }
  if (!moving.contains(last))
    for (Operation *each : llvm::reverse(moving))
      each->moveAfter(last);
}

/// Postpones the op that makes `next`, which is to replace `old`; or within a loop that stacks it,
/// the op that makes each slice.
static void postponeUpdate(Value next, Value old) {
  next = ownerOf(next);
  Operation *op = next.getDefiningOp(), *last = lastUser(old);
  if (!op || !last || op->getBlock() != last->getBlock())
    return;
  if (op->isBeforeInBlock(last))
    postpone(op, last);
  std::optional<DataFlowEdge> made = edgeInto(next);
  if (made && isa<StageLoopOp>(op))
    postponeUpdate(made->yields.front()->get(), made->argument);
  else if (made && made->changesRank())
    for (const DataFlowEdge &edge : getDataFlowEdges(op))
      if (edge.kind == DataFlowEdge::Kind::Slice && ownerOf(edge.operand->get()) == old)
        postponeUpdate(made->yields.front()->get(), edge.argument);
}

/// Where each of several updates reads what the next replaces, as in a shift register, moving one
/// may undo another's place. Going through them backwards settles the other order.
void postponeUpdates(func::FuncOp function) {
  MutableArrayRef<OpOperand> results = function.front().getTerminator()->getOpOperands();
  auto settle = [&](OpOperand &result) {
    if (Value old = getUpdatedArgument(function, result.getOperandNumber()))
      postponeUpdate(result.get(), old);
  };
  llvm::for_each(results, settle);
  llvm::for_each(llvm::reverse(results), settle);
}

namespace {

/// Follows one argument from its new value back to its old one.
class Succession {
public:
  Succession(BlockArgument argument, UpdatePlan &plan, bool mayCopy = false)
      : argument(argument), plan(plan), mayCopy(mayCopy) {}

  /// Has what `operand` holds take the place of `old`.
  LogicalResult inherit(OpOperand &operand, Value old) {
    Value next = ownerOf(operand.get());
    plan.operands.insert(&operand);
    if (next == old)
      return success();
    Block *block = operand.getOwner()->getBlock();
    std::optional<DataFlowEdge> edge =
        isa<OpResult>(next) && next.getParentBlock() == block ? edgeInto(next) : std::nullopt;
    if ((!edge && !isPlaceable(next, block)) || !plan.heirs.try_emplace(next, old).second)
      return refuse(operand.getOwner(), "its new value already has a place of its own");
    if (!edge)
      return canOverwrite(next, old) ? success() : requireDead(old, next.getDefiningOp());
    if (edge->kind == DataFlowEdge::Kind::Forward)
      return branch(*edge, old);
    return edge->overwritesOperand() ? carry(*edge, old) : stack(*edge, old);
  }

private:
  LogicalResult carry(const DataFlowEdge &edge, Value old) {
    return success(
        succeeded(inherit(*edge.operand, old)) &&
        succeeded(requireOnlyUse(ownerOf(edge.operand->get()), edge.result.getOwner())) &&
        succeeded(inherit(*edge.yields.front(), edge.argument)));
  }

  LogicalResult stack(const DataFlowEdge &edge, Value old) {
    Operation *loop = edge.result.getOwner();
    for (const DataFlowEdge &other : getDataFlowEdges(loop))
      if (other.kind == DataFlowEdge::Kind::Slice && ownerOf(other.operand->get()) == old)
        return success(succeeded(requireOnlyUse(old, loop)) &&
                       succeeded(inherit(*edge.yields.front(), other.argument)));
    return requireDead(old, loop);
  }

  LogicalResult branch(const DataFlowEdge &edge, Value old) {
    Operation *op = edge.result.getOwner();
    if (lastUser(old, op->getBlock()) != op && failed(requireDead(old, op)))
      return failure();
    return success(llvm::all_of(
        edge.yields, [&](OpOperand *yielded) { return succeeded(inherit(*yielded, old)); }));
  }

  LogicalResult requireDead(Value old, Operation *writer) {
    return isDeadBefore(old, writer) ? success() : refuseAsNeeded(old, writer);
  }

  LogicalResult requireOnlyUse(Value old, Operation *loop) {
    return lastUser(old, loop->getBlock()) == loop && countUses(old, loop) == 1
               ? success()
               : refuseAsNeeded(old, loop);
  }

  LogicalResult refuseAsNeeded(Value old, Operation *writer) {
    Operation *last = lastUser(old, writer->getBlock());
    if (last == writer)
      return refuse(writer, "this op reads old elements after it has written new ones");
    return refuse(writer, "its old value is still needed at " + formatLocation(last->getLoc()));
  }

  LogicalResult refuse(Operation *op, const Twine &reason) {
    if (mayCopy)
      return emitRemark(op->getLoc()) << "the new value of argument " << argument.getArgNumber()
                                      << " takes a second buffer and a copy: " << reason;
    return emitError(op->getLoc())
           << "argument " << argument.getArgNumber() << " cannot be updated in place: " << reason;
  }

  BlockArgument argument;
  UpdatePlan &plan;
  bool mayCopy;
};

} // namespace

SmallVector<OpOperand *> findUpdatesToCopy(func::FuncOp function) {
  UpdatePlan trial;
  SmallVector<OpOperand *> blocked;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands()) {
    unsigned number = result.getOperandNumber();
    if (BlockArgument old = getUpdatedArgument(function, number);
        function.getResultAttr(number, kMayCopyAttr) &&
        failed(Succession(old, trial, /*mayCopy=*/true).inherit(result, old)))
      blocked.push_back(&result);
  }
  return blocked;
}

FailureOr<UpdatePlan> planUpdates(func::FuncOp function) {
  UpdatePlan plan;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    if (BlockArgument old = getUpdatedArgument(function, result.getOperandNumber());
        old && failed(Succession(old, plan).inherit(result, old)))
      return failure();
  return plan;
}

} // namespace mw
