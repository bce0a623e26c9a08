#include "passes/differentiate/BackwardPass.h"

#include "ir/Phase.h"
#include "passes/differentiate/AttentionDerivative.h"

namespace mw {

static Type withElement(Type type, Type element) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.clone(element) : element;
}

void BackwardPass::add(Value value, function_ref<Value()> term) {
  if (!activity.varies(value))
    return;
  Location location = b.getLoc();
  Phase phase = b.getPhase();
  if (activity.isParameter(value))
    b.setOrigin(location, Phase::Gradient);
  Value added = b.convert(term(), activity.cotangentElement(value));
  Value &sum = cotangents[value];
  sum = sum ? b.add(sum, added) : added;
  b.setOrigin(location, phase);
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
    b.setOrigin(op->getLoc(), Phase::Backward);
    if (failed(visit(op)))
      return failure();
  }
  return success();
}

LogicalResult BackwardPass::visit(Operation *op) {
  // An input may itself be the result of an op, which then need not have a derivative.
  auto varies = [&](Value value) { return activity.varies(value); };
  if (llvm::none_of(op->getOperands(), varies) && llvm::none_of(getCapturedValues(op), varies))
    return success();
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](ScanOp scan) { return visitScan(scan); })
      .Case<IfOp, RematOp>([&](Operation *each) { return visitByRecomputing(each); })
      .Case([&](AttentionOp attention) { return differentiateAttention(*this, attention); })
      .Case([](WhileOp loop) {
        return emitError(loop.getLoc())
               << "this loop cannot be differentiated, since its trip count is not known at "
                  "compile "
                  "time; give it a fixed count, and skip the spare iterations with a branch";
      })
      .Default([&](Operation *each) -> LogicalResult {
        if (failed(applyDerivative(each, *this)))
          return each->emitOpError("cannot be differentiated");
        return success();
      });
}

FailureOr<SmallVector<Value>> pullBack(TensorBuilder &b, Operation *mark, Value output, Value seed,
                                       ValueRange inputs) {
  Block::iterator first = mark ? std::next(mark->getIterator()) : b.getBlock()->begin();
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(llvm::make_range(first, b.getInsertionPoint())));
  return pullBack(b, ArrayRef(ops), output, seed, inputs);
}

FailureOr<SmallVector<Value>> pullBack(TensorBuilder &b, ArrayRef<Operation *> ops, Value output,
                                       Value seed, ValueRange inputs) {
  ActivityAnalysis activity(ops, inputs, inputs);
  Residuals residuals(b, b.getBlock(), nullptr);
  BackwardPass backwardPass(b, activity, residuals);
  backwardPass.add(output, [&] { return seed; });
  if (failed(backwardPass.run(ops)))
    return failure();
  return llvm::map_to_vector(inputs, [&](Value input) { return backwardPass.cotangent(input); });
}

} // namespace mw
