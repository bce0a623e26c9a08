// The backward pass of the ops with regions.
#include "ir/Phase.h"
#include "passes/differentiate/BackwardPass.h"
#include "passes/stages/Stages.h"

namespace mw {

/// The backward loop runs the other way. It carries the carries' cotangents, and a sum for each
/// value that the body uses from outside; it reads the stacks' cotangents and stacks the slices'.
LogicalResult BackwardPass::visitScan(ScanOp scan) {
  auto varies = [&](Value value) { return activity.varies(value); };
  auto carries = llvm::filter_to_vector(scan.getCarries(), varies);
  auto slices = llvm::filter_to_vector(scan.getSlices(), varies);
  auto stacks = llvm::filter_to_vector(scan.getStacks(),
                                       [&](Value stack) { return cotangents.contains(stack); });
  auto captured = llvm::filter_to_vector(getCapturedValues(scan), varies);
  auto operandOf = [&](BlockArgument argument) { return scan.getOperand(argument.getArgNumber()); };

  SmallVector<Value> inits;
  for (BlockArgument carry : carries)
    inits.push_back(b.convert(cotangent(scan.getResult(carry.getArgNumber())), elementOf(carry)));
  for (Value value : captured)
    inits.push_back(b.constant(typeOf(value).clone(getAccumulatorType(elementOf(value))), 0));
  auto backward = ScanOp::create(
      b, scan.getTripCount(), inits,
      llvm::map_to_vector(stacks, [&](Value stack) { return cotangent(stack); }),
      llvm::map_to_vector(slices,
                          [&](BlockArgument slice) -> Type {
                            return typeOf(operandOf(slice)).clone(activity.cotangentElement(slice));
                          }),
      !scan.getReverse());
  if (isStaged(scan))
    backward->setAttr(kStagesAttr, scan->getAttr(kStagesAttr));

  b.setInsertionPoint(backward);
  TensorBuilder inside(b.getLoc(), backward.getBody(), backward.getBody()->end());
  inside.setOrigin(backward);
  Residuals bodyResiduals(inside, scan, backward, residuals);
  BackwardPass body(inside, activity, bodyResiduals);
  auto seed = [&](size_t yielded, Value given) {
    body.add(scan.getYield()->getOperand(yielded), [&] { return given; });
  };
  for (auto [carry, given] : llvm::zip(carries, backward.getCarries()))
    seed(carry.getArgNumber(), given);
  for (auto [stack, given] : llvm::zip(stacks, backward.getSlices()))
    seed(stack.getResultNumber(), given);
  if (failed(body.run(opsBefore(scan.getYield()))))
    return failure();

  SmallVector<Value> yielded, targets;
  for (BlockArgument carry : carries) {
    yielded.push_back(body.cotangent(carry));
    targets.push_back(operandOf(carry));
  }
  for (auto [value, sum] : llvm::zip(captured, backward.getCarries().drop_front(carries.size()))) {
    Value term = body.cotangent(value);
    inside.setOriginOf(term);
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

/// Turns `copy`, a recomputed block, into its own backward pass. It then yields the cotangents of
/// `inputs`, which stand for `originals`, given `seeds` for what it yielded before. A seed may be
/// null.
LogicalResult BackwardPass::pullBackCopy(Block &copy, ValueRange inputs, ValueRange originals,
                                         ValueRange seeds) {
  Operation *yield = copy.getTerminator();
  RematPlan plan{.recomputation = residuals.getPlan().recomputation};
  planRecomputed(yield, inputs, plan);
  SmallVector<Value> parameters;
  for (auto [input, original] : llvm::zip(inputs, originals))
    if (activity.isParameter(original))
      parameters.push_back(input);
  SmallVector<Operation *> ops = opsBefore(yield);
  ActivityAnalysis copyActivity(ops, inputs, parameters);

  TensorBuilder inside(yield);
  inside.setOrigin(b.getLoc(), Phase::Backward);
  Residuals copyResiduals(inside, &copy, &plan);
  BackwardPass body(inside, copyActivity, copyResiduals);
  for (auto [yielded, seed] : llvm::zip(yield->getOperands(), seeds))
    if (seed)
      body.add(yielded, [&] { return seed; });
  if (failed(body.run(ops)))
    return failure();
  yield->setOperands(
      llvm::map_to_vector(inputs, [&](Value input) { return body.cotangent(input); }));
  return success();
}

/// The backward op is of the same kind, and each of its regions runs the forward region again
/// before going back through it. So a branch that was not taken adds nothing, not even a NaN.
LogicalResult BackwardPass::visitByRecomputing(Operation *op) {
  SmallVector<Value> captured = getCapturedValues(op);
  auto varied = llvm::filter_to_vector(captured, [&](Value each) { return activity.varies(each); });
  IRMapping primals;
  for (Value value : llvm::concat<Value>(op->getOperands(), captured))
    primals.map(value, primal(value));
  auto primalsOf = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return primals.lookup(value); });
  };
  auto seeds = llvm::map_to_vector(op->getResults(),
                                   [&](Value result) { return cotangents.lookup(result); });

  OperationState state(b.getLoc(), op->getName(), primalsOf(op->getOperands()), TypeRange());
  for (Value value : varied)
    state.addTypes(typeOf(value).clone(cotangentElement(value)));
  for (size_t count = 0; count < op->getNumRegions(); ++count)
    state.addRegion();
  Operation *backward = static_cast<OpBuilder &>(b).create(state);

  for (auto [region, backwardRegion] : llvm::zip(op->getRegions(), backward->getRegions())) {
    Block &copy = backwardRegion.emplaceBlock();
    TensorBuilder inside(b.getLoc(), &copy, copy.end());
    inside.setOrigin(b.getLoc(), Phase::Recomputed);
    // The barrier gives each input a value of its own to differentiate by.
    SmallVector<Value> outside = primalsOf(varied);
    ResultRange inputs =
        BarrierOp::create(inside, ValueRange(outside).getTypes(), outside).getResults();
    IRMapping mapping = primals;
    mapping.map(varied, inputs);
    for (Operation &inner : region.front())
      moveToPhase(inside.clone(inner, mapping), Phase::Recomputed);
    if (failed(pullBackCopy(copy, inputs, varied, seeds)))
      return failure();
  }

  for (auto [value, term] : llvm::zip(varied, backward->getResults()))
    add(value, [&] { return term; });
  return success();
}

} // namespace mw
