#include "passes/stages/MicroBatchLoop.h"

#include "ir/TensorBuilder.h"
#include "passes/stages/Stages.h"
#include "sharding/AxisSets.h"

namespace mw {

static SmallVector<Value> inputsOf(Operation *op) {
  return llvm::to_vector(llvm::concat<Value>(op->getOperands(), getCapturedValues(op)));
}

/// What each iteration adds to `carry`, if that is all that it does with it.
static Value addendOf(BlockArgument carry) {
  DataFlowEdge edge = *edgeInto(carry);
  Operation *sum = edge.yields.front()->get().getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::AddIOp>(sum) || !sum->hasOneUse() ||
      !carry.hasOneUse() || *carry.user_begin() != sum)
    return nullptr;
  return sum->getOperand(sum->getOperand(0) == carry ? 1 : 0);
}

static bool isStackOfPass(Value value) {
  return isStaged(value.getDefiningOp()) && edgeInto(value)->changesRank();
}

static bool isZero(Value value) {
  return matchPattern(value, m_AnyZeroFloat()) || matchPattern(value, m_Zero());
}

/// If `loop` adds to `carry` a stack of a pass that it has only moved or rearranged, has it add up
/// the stack itself, and does the rest once, to the sum.
static void reshardSumAfterwards(ScanOp loop, BlockArgument carry) {
  auto isOutside = [&](Value value) {
    return !loop.getRegion().isAncestor(value.getParentRegion());
  };
  SmallVector<Operation *> steps;
  Value stack = addendOf(carry);
  for (;
       stack && stack.hasOneUse() &&
       isa_and_present<StartOp, WaitOp, GatherOp, ReshapeOp, TransposeOp>(stack.getDefiningOp()) &&
       llvm::all_of(stack.getDefiningOp()->getOperands().drop_front(), isOutside);
       stack = steps.back()->getOperand(0))
    steps.push_back(stack.getDefiningOp());
  DataFlowEdge edge = *edgeInto(carry);
  if (steps.empty() || !isStackOfPass(stack) || !stack.hasOneUse() || !isZero(edge.operand->get()))
    return;

  Operation *sum = *carry.user_begin();
  sum->setOperands({carry, stack});
  for (Value value : {Value(carry), Value(sum->getResult(0)), Value(edge.result)})
    value.setType(stack.getType());
  edge.operand->set(TensorBuilder(loop).constantLike(stack, 0));
  edge.result.replaceAllUsesWith(steps.front()->getResult(0));
  steps.back()->setOperand(0, edge.result);
  for (Operation *step : steps)
    step->moveAfter(loop);
}

/// If `carry` adds up a stack of a pass, has each layer add its own slice.
static void addWithinLayers(BlockArgument carry) {
  Value addend = addendOf(carry), stack = addend;
  if (auto widening = addend ? addend.getDefiningOp<arith::ExtFOp>() : nullptr)
    stack = widening.getIn();
  if (!stack || !isStackOfPass(stack) || !stack.hasOneUse() || !addend.hasOneUse())
    return;
  auto staged = stack.getDefiningOp<ScanOp>();
  Operation *sum = *carry.user_begin();
  OpOperand &slice = *edgeInto(stack)->yields.front();
  staged.getSlicedMutable().append(carry);
  Value before = staged.getBody()->addArgument(ScanOp::sliceType(carry.getType()), sum->getLoc());
  TensorBuilder b(staged.getYield());
  b.setOrigin(sum);
  slice.set(b.add(before, b.convert(slice.get(), elementOf(carry))));
  stack.setType(carry.getType());
  sum->getResult(0).replaceAllUsesWith(stack);
  sum->erase();
  if (addend != stack)
    addend.getDefiningOp()->erase();
}

MicroBatchLoop::MicroBatchLoop(ScanOp loop) : loop(loop) {
  for (Operation &op : *loop.getBody()) {
    size_t segment = 0;
    for (Value input : inputsOf(&op))
      segment = std::max(segment, segments.lookup(input));
    if (isStaged(&op)) {
      passes.push_back(cast<ScanOp>(op));
      segment = passes.size();
    }
    for (Value result : op.getResults())
      segments[result] = segment;
  }
}

std::optional<MicroBatchLoop> MicroBatchLoop::match(ScanOp loop, const Mesh &mesh) {
  for (BlockArgument carry : loop.getCarries()) {
    reshardSumAfterwards(loop, carry);
    addWithinLayers(carry);
  }
  MicroBatchLoop matched(loop);
  if (!matched.isPipelined(mesh))
    return std::nullopt;
  matched.findOutputs();
  return matched;
}

MicroBatchLoop MicroBatchLoop::around(ScanOp staged) {
  SmallVector<OpOperand *> states;
  SmallVector<Value> updated, others;
  SmallVector<Type> stackTypes;
  for (OpResult result : staged.getResults()) {
    OpOperand *state =
        result.getResultNumber() < staged.getNumCarries() ? nullptr : findReplacedOperand(result);
    (state ? updated : others).push_back(result);
    if (state)
      states.push_back(state);
    else
      stackTypes.push_back(typeOf(result).clone(
          llvm::to_vector(llvm::concat<const int64_t>(ArrayRef<int64_t>(1), shapeOf(result)))));
  }
  TensorBuilder b(staged);
  auto loop = ScanOp::create(b, 1, llvm::map_to_vector(states, std::mem_fn(&OpOperand::get)),
                             ValueRange(), stackTypes);
  llvm::append_range(updated, others);
  for (auto [inner, outer] : llvm::zip(updated, loop.getResults()))
    inner.replaceAllUsesWith(b.reshape(outer, shapeOf(inner)));
  staged->moveBefore(loop.getBody(), loop.getBody()->end());
  for (auto [state, carry] : llvm::zip(states, loop.getCarries()))
    state->set(carry);
  b.setInsertionPointToEnd(loop.getBody());
  YieldOp::create(b, updated);

  MicroBatchLoop wrapped(loop);
  wrapped.findOutputs();
  return wrapped;
}

OpResult MicroBatchLoop::destinationOf(Value stack) const {
  if (!stack.hasOneUse() || *stack.user_begin() != ScanOp(loop).getYield())
    return nullptr;
  return loop->getOpResult(stack.use_begin()->getOperandNumber());
}

/// Whether each stage can keep to itself all that `pass` slices and stacks.
bool MicroBatchLoop::fitsInPasses(ScanOp pass) {
  auto isOwnStack = [&](Value stack) {
    return llvm::is_contained(passes.front().getStacks(), stack);
  };
  if (!llvm::all_of(pass.getSliced(),
                    [&](Value stack) { return segments.lookup(stack) == 0 || isOwnStack(stack); }))
    return false;
  return llvm::all_of(pass.getStacks(), [&](OpResult stack) {
    if (OpResult result = destinationOf(stack)) {
      // Micro-batches run first to last, and only a sum does not mind that.
      bool minds = loop.getReverse() &&
                   !edgeInto(stack)->yields.front()->get().getDefiningOp<arith::AddFOp>();
      return result.getResultNumber() >= loop.getNumCarries() ||
             (findReplacedOperand(stack) && !minds);
    }
    return llvm::all_of(stack.getUses(), [&](OpOperand &use) {
      return use.getOwner() == passes.back() && edgeFrom(use)->changesRank();
    });
  });
}

bool MicroBatchLoop::isPipelined(const Mesh &mesh) {
  if (passes.size() > 2 ||
      (passes.size() == 2 && (passes[0].getReverse() || !passes[1].getReverse())) ||
      findStagedLoops(loop).size() != passes.size() ||
      !llvm::all_of(passes, [&](ScanOp pass) { return fitsInPasses(pass); }))
    return false;
  Axis stages = stageSplitsOf(passes.front(), mesh).front().axis;
  bool joinsStages = false;
  loop.walk(
      [&](StartOp start) { joinsStages |= conflicts(start.getCollective(mesh).axes, stages); });

  auto perStage = loop->getAttrOfType<DenseI64ArrayAttr>(kPerStageAttr);
  return perStage && !joinsStages &&
         llvm::all_of(loop.getYield()->getOpOperands(), [&](OpOperand &yielded) {
           unsigned number = yielded.getOperandNumber();
           if (isStackOfPass(yielded.get()))
             return true;
           if (llvm::is_contained(perStage.asArrayRef(), number))
             return false;
           if (number >= loop.getNumCarries())
             return true;
           return addendOf(loop.getCarries()[number]) && isZero(loop.getInits()[number]);
         });
}

/// The terms of `sum` that belong to one segment, or null. The head and the embedding each add
/// their own part of a tied weight's gradient, which so need not travel.
Value MicroBatchLoop::partOf(Value sum, size_t segment) {
  Operation *op = sum.getDefiningOp();
  if (segments.lookup(sum) < 2 ||
      !isa<arith::AddFOp, arith::ExtFOp, ReshapeOp, TransposeOp, StartOp, WaitOp>(op))
    return segments.lookup(sum) == segment ? sum : nullptr;
  SmallVector<Value> parts;
  for (Value operand : op->getOperands())
    if (Value part = partOf(operand, segment))
      parts.push_back(part);
  if (parts.size() < op->getNumOperands())
    return parts.empty() ? nullptr : parts.front();
  if (llvm::equal(parts, op->getOperands()))
    return sum;
  Operation *copy = OpBuilder(op).clone(*op);
  copy->setOperands(parts);
  segments[copy->getResult(0)] = segment;
  return copy->getResult(0);
}

void MicroBatchLoop::findOutputs() {
  for (auto [result, yielded] : llvm::zip(loop.getResults(), loop.getYield()->getOperands())) {
    if (isStackOfPass(yielded))
      continue;
    if (result.getResultNumber() >= loop.getNumCarries()) {
      slices.push_back({segments.lookup(yielded), result, yielded});
      continue;
    }
    for (size_t segment = 0; segment <= passes.size(); ++segment)
      if (Value part = partOf(addendOf(loop.getCarries()[result.getResultNumber()]), segment))
        terms.push_back({segment, result, part});
  }
  if (passes.size() < 2)
    return;

  SmallVector<Value> needed = getCapturedValues(passes.back());
  for (const Output &output : llvm::concat<Output>(terms, slices))
    if (output.segment == 2)
      needed.push_back(output.value);
  opsFor(needed, [&](Value value) {
    if (segments.lookup(value) == 1 && !llvm::is_contained(riders, value))
      riders.push_back(value);
    return segments.lookup(value) < 2 || isStaged(value.getDefiningOp());
  });
}

SmallVector<Operation *> MicroBatchLoop::opsFor(ValueRange values,
                                                function_ref<bool(Value)> isKnown) const {
  SetVector<Operation *> ops;
  for (SmallVector<Value> pending(values); !pending.empty();) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (op && op->getParentOp() == loop && !isKnown(value) && ops.insert(op))
      pending.append(inputsOf(op));
  }
  return llvm::to_vector(ops);
}

void MicroBatchLoop::compute(OpBuilder &b, ValueRange values, IRMapping &known) const {
  SmallVector<Operation *> ops = opsFor(values, [&](Value value) { return known.contains(value); });
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  for (Operation *op : ops)
    b.clone(*op, known);
}

} // namespace mw
