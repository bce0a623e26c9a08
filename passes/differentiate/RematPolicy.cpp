#include "passes/differentiate/RematPolicy.h"

#include "ir/Types.h"
#include "passes/Tensors.h"
#include "passes/experts/ExpertSharding.h"

namespace mw {
namespace {

/// Decides for the results of one block's ops.
class RematPolicy {
public:
  RematPolicy(Block *block, ArrayRef<Operation *> ops, Recomputation level, bool inLoop)
      : block(block), level(level), inLoop(inLoop) {
    for (Operation *op : ops)
      classify(op);
    for (Operation *op : llvm::reverse(ops))
      markFeeders(op);
    // The backward pass begins where the forward pass ends, so redoing that saves nothing.
    for (Operation *op : llvm::reverse(ops)) {
      if (inLoop || isControlFlow(op) || isa<AttentionOp, RecurrenceOp>(op) ||
          (isa<Contraction>(op) && !wide.contains(op->getResult(0))))
        break;
      tail.insert(op);
    }
  }

  bool saves(Value value) const {
    using enum Recomputation;
    Operation *op = value.getDefiningOp();
    if (isControlFlow(op))
      return true;
    if (getForwardedValue(value) || dispatched.contains(value))
      return false;
    // Recomputed scores may round differently, and a near tie would then choose other experts.
    if (auto topK = dyn_cast<TopKOp>(op); topK && value == topK.getIndices())
      return true;
    // Outside a loop nothing says where a layer ends, and only these two parts can be left out.
    if (inLoop && (level == Matmuls || level == Full))
      return level == Matmuls && isa<AttentionOp>(op);
    if (wide.contains(value))
      return !isCheap(op) && (level == None || level == Attention || tail.contains(op));
    if (aroundAttention.contains(value) && (level == Attention || level == Full))
      return false;
    return !isCheap(op) || isWorthSaving(op);
  }

private:
  /// A matmul's operand may have been gathered across devices, which is not cheap to do again. A
  /// sum takes half the memory of its terms, and ends the chain of a residual stream.
  bool isWorthSaving(Operation *op) const {
    if (isResident(op->getResult(0)) || isa<BroadcastOp>(op))
      return false;
    Value source = op->getOperand(0);
    while (isRearrangement(source.getDefiningOp()))
      source = source.getDefiningOp()->getOperand(0);
    if (isRearrangement(op) && (!source.getDefiningOp() || !isCheap(source.getDefiningOp())))
      return false;
    auto isOwnTensor = [&](Value term) {
      return !isResident(term) && !term.getDefiningOp<BroadcastOp>();
    };
    return llvm::any_of(op->getUsers(), llvm::IsaPred<Contraction, AttentionOp, RecurrenceOp>) ||
           (isa<arith::AddFOp>(op) && llvm::all_of(op->getOperands(), isOwnTensor));
  }

  /// Whether `value` is there anyway, as a weight is, or follows cheaply from such values.
  bool isResident(Value value) const {
    return !computed.contains(value) &&
           !(inLoop && value.getParentBlock() == block && isCarry(value));
  }

  bool widens(Contraction op) const {
    Value lhs = op.getLhs(), rhs = op.getRhs();
    Value tokens = isResident(lhs) && !isResident(rhs) ? rhs : lhs;
    return 2 * elementsOf(op.getResult()) > 3 * elementsOf(tokens);
  }

  void classify(Operation *op) {
    if (!isCheap(op)) {
      computed.insert_range(op->getResults());
      if (isa<AttentionOp>(op))
        aroundAttention.insert_range(op->getResults());
      if (auto einsum = dyn_cast<Contraction>(op); einsum && widens(einsum))
        wide.insert(einsum.getResult());
      if (auto grouped = dyn_cast<GroupedMatmulOp>(op);
          grouped && op->hasAttr(kShardedGroupsAttr) &&
          grouped.countRowDims(grouped.getSubscripts().result) == grouped.getRowLetters().size())
        dispatched.insert(grouped);
      return;
    }
    for (Value result : op->getResults()) {
      if (Value source = getForwardedValue(result))
        inherit(result, source);
      else
        for (Value operand : op->getOperands())
          inherit(result, operand);
    }
  }

  void inherit(Value result, Value operand) {
    if (!isResident(operand))
      computed.insert(result);
    if (wide.contains(operand) && 2 * elementsOf(result) >= elementsOf(operand))
      wide.insert(result);
    if (aroundAttention.contains(operand))
      aroundAttention.insert(result);
    if (dispatched.contains(operand))
      dispatched.insert(result);
  }

  /// Marks what leads from the last matmuls to an attention's q, k and v.
  void markFeeders(Operation *op) {
    if (auto attention = dyn_cast<AttentionOp>(op))
      aroundAttention.insert_range(attention.getOperands().take_front(3));
    else if (isCheap(op) && aroundAttention.contains(op->getResult(0)))
      aroundAttention.insert_range(op->getOperands());
  }

  Block *block;
  Recomputation level;
  bool inLoop;
  DenseSet<Value> computed, wide, aroundAttention;
  /// What exists only on the device of a row's expert. To save it would take a journey each way.
  DenseSet<Value> dispatched;
  DenseSet<Operation *> tail;
};

void addStatistics(AttentionOp op) {
  if (!op.getStatistics().empty())
    return;
  Type statistic = RankedTensorType::get(shapeOf(op.getResult()).drop_back(), op.getScoreType());
  OperationState state(op.getLoc(), op->getName(), op->getOperands(),
                       {op.getResult().getType(), statistic, statistic}, op->getAttrs());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  op.getResult().replaceAllUsesWith(OpBuilder(op).create(state)->getResult(0));
  op.erase();
}

/// Prepares the ops before `end` in its block, and gives those of their results that are saved.
SmallVector<Value> prepare(Operation *end, Recomputation level, bool inLoop, RematPlan &plan) {
  for (Operation *op : opsBefore(end)) {
    if (auto attention = dyn_cast<AttentionOp>(op)) {
      addStatistics(attention);
    } else if (auto scan = dyn_cast<ScanOp>(op)) {
      SmallVector<Value> values =
          prepare(scan.getYield(), plan.recomputation, /*inLoop=*/true, plan);
      llvm::append_range(values, scan.getCarries());
      ResultRange stacks = scan.withStacked(values).getResults().take_back(values.size());
      for (auto [value, stack] : llvm::zip(values, stacks))
        plan.saved[value] = stack;
    }
  }

  SmallVector<Operation *> ops = opsBefore(end);
  RematPolicy policy(end->getBlock(), ops, level, inLoop);
  SmallVector<Value> values;
  for (Operation *op : ops)
    llvm::copy_if(op->getResults(), std::back_inserter(values),
                  [&](Value value) { return policy.saves(value); });
  return values;
}

void planOutsideLoops(Operation *end, ValueRange inputs, Recomputation level, RematPlan &plan) {
  for (Value value : prepare(end, level, /*inLoop=*/false, plan))
    plan.saved[value] = value;
  // What is differentiated by is there anyway, however it was made.
  for (Value input : inputs)
    plan.saved[input] = input;
}

} // namespace

void planForward(Operation *end, ValueRange inputs, RematPlan &plan) {
  planOutsideLoops(end, inputs, plan.recomputation, plan);
}

void planRecomputed(Operation *end, ValueRange inputs, RematPlan &plan) {
  planOutsideLoops(end, inputs, Recomputation::None, plan);
}

SmallVector<Operation *> opsBefore(Operation *end) {
  return llvm::to_vector(
      llvm::make_pointer_range(llvm::make_range(end->getBlock()->begin(), end->getIterator())));
}

} // namespace mw
