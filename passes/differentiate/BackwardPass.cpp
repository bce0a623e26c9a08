#include "passes/differentiate/BackwardPass.h"

#include "ir/Phase.h"
#include "passes/differentiate/Derivatives.h"

#include "mlir/Transforms/RegionUtils.h"

namespace mw {

static Type withElement(Type type, Type element) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.clone(element) : element;
}

void BackwardPass::add(Value value, function_ref<Value()> term) {
  if (!activity.varies(value))
    return;
  Location location = b.getLoc();
  if (activity.isParameter(value))
    b.setLoc(inPhase(location, Phase::Gradient));
  Value added = b.convert(term(), activity.cotangentElement(value));
  Value &sum = cotangents[value];
  sum = sum ? b.add(sum, added) : added;
  b.setLoc(location);
}

Value BackwardPass::cotangent(Value value) {
  if (Value sum = cotangents.lookup(value))
    return sum;
  return b.constant(withElement(value.getType(), activity.cotangentElement(value)), 0);
}

LogicalResult BackwardPass::run(ArrayRef<Operation *> ops) {
  for (Operation *op : llvm::reverse(ops)) {
    if (llvm::none_of(op->getResults(), [&](Value result) { return cotangents.contains(result); }))
      continue;
    b.setLoc(inPhase(op->getLoc(), Phase::Backward));
    if (failed(visit(op)))
      return failure();
  }
  return success();
}

LogicalResult BackwardPass::visit(Operation *op) {
  if (auto scan = dyn_cast<ScanOp>(op))
    return visit(scan);
  // An input may itself be the result of an op, which then need not have a derivative.
  if (op->getNumRegions() == 0 &&
      llvm::none_of(op->getOperands(), [&](Value operand) { return activity.varies(operand); }))
    return success();

  Value seed = cotangent(op->getResult(0));
  if (auto attention = dyn_cast<AttentionOp>(op))
    return differentiateAttention(*this, attention, seed);
  if (differentiateElementwise(*this, op, seed) || differentiateTensorOp(*this, op, seed))
    return success();
  if (op->getNumRegions() > 0 && !isa<AttentionGradOp>(op))
    return op->emitOpError("cannot be differentiated; a loop can be if it has a fixed count");
  return op->emitOpError("cannot be differentiated");
}

/// The backward loop runs the other way. It carries the carries' cotangents, and a sum for each
/// value that the body uses from outside; it reads the stacks' cotangents and stacks the slices'.
LogicalResult BackwardPass::visit(ScanOp scan) {
  auto varies = [&](Value value) { return activity.varies(value); };
  auto carries = llvm::filter_to_vector(scan.getCarries(), varies);
  auto slices = llvm::filter_to_vector(scan.getSlices(), varies);
  auto stacks = llvm::filter_to_vector(scan.getStacks(),
                                       [&](Value stack) { return cotangents.contains(stack); });
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(scan.getRegion(), captured);
  captured.remove_if(std::not_fn(varies));
  auto operandOf = [&](BlockArgument argument) { return scan.getOperand(argument.getArgNumber()); };

  SmallVector<Value> inits;
  for (BlockArgument carry : carries)
    inits.push_back(b.convert(cotangent(scan.getResult(carry.getArgNumber())), elementOf(carry)));
  for (Value value : captured)
    inits.push_back(b.constant(typeOf(value).clone(getAccumulatorType(elementOf(value))), 0));
  auto backward = ScanOp::create(
      b, scan.getTurnsAttr().getInt(), inits,
      llvm::map_to_vector(stacks, [&](Value stack) { return cotangent(stack); }),
      llvm::map_to_vector(slices,
                          [&](BlockArgument slice) -> Type {
                            return typeOf(operandOf(slice)).clone(activity.cotangentElement(slice));
                          }),
      !scan.getReverse());

  b.setInsertionPoint(backward);
  TensorBuilder inside(b.getLoc(), backward.getBody(), backward.getBody()->end());
  Tape bodyTape(inside, scan, backward, tape);
  BackwardPass body(inside, activity, bodyTape);
  auto seed = [&](size_t yielded, Value given) {
    body.add(scan.getYield()->getOperand(yielded), [&] { return given; });
  };
  for (auto [carry, given] : llvm::zip(carries, backward.getCarries()))
    seed(carry.getArgNumber(), given);
  for (auto [stack, given] : llvm::zip(stacks, backward.getSlices()))
    seed(stack.getResultNumber(), given);
  if (failed(body.run(
          llvm::to_vector(llvm::make_pointer_range(scan.getBody()->without_terminator())))))
    return failure();

  SmallVector<Value> yielded, targets;
  for (BlockArgument carry : carries) {
    yielded.push_back(body.cotangent(carry));
    targets.push_back(operandOf(carry));
  }
  for (auto [value, sum] : llvm::zip(captured, backward.getCarries().drop_front(carries.size()))) {
    Value term = body.cotangent(value);
    inside.setLoc(term.getLoc());
    yielded.push_back(inside.add(sum, inside.convert(term, elementOf(sum))));
    targets.push_back(value);
  }
  for (BlockArgument slice : slices) {
    yielded.push_back(body.cotangent(slice));
    targets.push_back(operandOf(slice));
  }
  YieldOp::create(inside, backward.getLoc(), yielded);

  b.setInsertionPointAfter(backward);
  for (auto [target, result] : llvm::zip(targets, backward.getResults()))
    add(target, [&, result = result] { return result; });
  return success();
}

FailureOr<SmallVector<Value>> pullBack(TensorBuilder &b, Operation *mark, Value output, Value seed,
                                       ValueRange inputs) {
  Block::iterator first = mark ? std::next(mark->getIterator()) : b.getBlock()->begin();
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(llvm::make_range(first, b.getInsertionPoint())));
  ActivityAnalysis activity(ops, inputs);
  Tape tape(b, b.getBlock(), nullptr);
  BackwardPass backwardPass(b, activity, tape);
  backwardPass.add(output, [&] { return seed; });
  if (failed(backwardPass.run(ops)))
    return failure();
  return llvm::map_to_vector(inputs, [&](Value input) { return backwardPass.cotangent(input); });
}

} // namespace mw
