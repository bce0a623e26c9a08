// Copies what a loop or a branch cannot compute in place.
//
// The memory plan gives all the values on a data-flow edge the same memory: a carry's initial
// value, each iteration's and its last; a stack and what each iteration yields for it; a branch's
// result and what each region yields. This pass makes that safe. A carry that an inner loop only
// slices may be replaced by that loop's stack, a slice at a time. Where state cannot be updated in
// place, the pass fails, unless its result is marked `mw.may_copy`.

#include "ir/State.h"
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

/// A loop overwrites a carry's initial value, so nothing else may need it: not later, and not the
/// loop.
static void ownInitialValue(OpOperand &init, const UpdatePlan &updates) {
  Operation *loop = init.getOwner();
  Value owner = ownerOf(init.get());
  if (!updates.operands.contains(&init) && (!isPlaceable(owner, loop->getBlock()) ||
                                            lastUser(owner) != loop || countUses(owner, loop) > 1))
    copy(init);
}

/// If `value` is a stack that replaces a carry of the loop around its own, then that carry's slice.
static Value sliceReplacedBy(Value value) {
  Operation *loop = value.getDefiningOp();
  if (!loop || !isLoop(loop) || !value.hasOneUse() ||
      edgeInto(value)->kind != DataFlowEdge::Kind::Stack ||
      *value.user_begin() != loop->getBlock()->getTerminator())
    return nullptr;
  std::optional<DataFlowEdge> outer = edgeFrom(*value.use_begin());
  if (!outer || !outer->argument || !outer->argument.hasOneUse() ||
      *outer->argument.user_begin() != loop)
    return nullptr;
  std::optional<DataFlowEdge> inner = edgeFrom(*outer->argument.use_begin());
  return inner->changesRank() ? inner->argument : nullptr;
}

/// `carries` has, for each yielded value, the one whose memory it takes, if any.
static void placeYields(Block *body, ArrayRef<Value> carries, const UpdatePlan &updates) {
  auto carryOf = [&](OpOperand &yielded) { return carries[yielded.getOperandNumber()]; };

  // A carry that is yielded in another place is saved before any carry is overwritten. If that
  // place is a stack, it is saved first of all, so that its next value can be computed in place.
  for (OpOperand &yielded : body->getTerminator()->getOpOperands()) {
    Value owner = ownerOf(yielded.get());
    if (owner == carryOf(yielded) || !llvm::is_contained(carries, owner))
      continue;
    copy(yielded);
    if (auto saved = yielded.get().getDefiningOp<CopyOp>();
        !carryOf(yielded) && saved.getInput() == owner && !updates.operands.contains(&yielded))
      saved->moveBefore(&body->front());
  }

  DenseSet<Value> placed;
  for (OpOperand &yielded : body->getTerminator()->getOpOperands()) {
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

/// If the argument of `edge` comes to be yielded through nothing but loops, each of which may
/// overwrite what it gets, the operands on the way. They all stay in the edge's memory.
static SmallVector<OpOperand *> findWayThroughLoops(const DataFlowEdge &edge) {
  SmallVector<OpOperand *> way{edge.yields.front()};
  for (Value value = way.back()->get(); value != edge.argument; value = way.back()->get()) {
    Operation *loop = value.getDefiningOp();
    std::optional<DataFlowEdge> inner = loop ? edgeInto(value) : std::nullopt;
    if (!inner || !inner->overwritesOperand() || loop->getBlock() != edge.argument.getOwner() ||
        lastUser(inner->operand->get()) != loop || countUses(inner->operand->get(), loop) > 1)
      return {};
    way.push_back(inner->operand);
  }
  return way;
}

static void insertCopies(DataFlowOpInterface op, const UpdatePlan &updates) {
  SmallVector<Value> carries;
  for (const DataFlowEdge &edge : op.getDataFlowEdges()) {
    if (edge.overwritesOperand())
      ownInitialValue(*edge.operand, updates);
    // A slice that its stack replaces counts as a carry.
    if (edge.result)
      carries.push_back(edge.argument ? Value(edge.argument) : sliceReplacedBy(edge.result));
  }
  for (Region &region : op->getRegions())
    placeYields(&region.front(), carries, updates);
}

/// Saves the old value of state that may be copied, where that value is returned in another place.
static void copyReturnedState(func::FuncOp function) {
  DenseMap<Value, unsigned> updates;
  for (unsigned result : llvm::seq(function.getNumResults()))
    if (function.getResultAttr(result, kMayCopyAttr))
      updates[getUpdatedArgument(function, result)] = result;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    if (auto own = updates.find(ownerOf(result.get()));
        own != updates.end() && own->second != result.getOperandNumber())
      copy(result);
}

namespace {

struct InsertCopies : impl::InsertCopiesBase<InsertCopies> {
  void runOnOperation() override {
    copyReturnedState(getOperation());
    postponeUpdates(getOperation());
    for (OpOperand *result : findUpdatesToCopy(getOperation()))
      copy(*result);
    FailureOr<UpdatePlan> updates = planUpdates(getOperation());
    if (failed(updates))
      return signalPassFailure();
    getOperation().walk([&](StageLoopOp loop) {
      for (const DataFlowEdge &edge : loop.getDataFlowEdges())
        if (edge.overwritesOperand())
          updates->operands.insert_range(findWayThroughLoops(edge));
    });
    // Outer loops go last, so they see the copies that the inner ones needed.
    getOperation().walk([&](DataFlowOpInterface op) { insertCopies(op, *updates); });
  }
};

} // namespace
} // namespace mw
