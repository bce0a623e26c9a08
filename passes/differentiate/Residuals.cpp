#include "passes/differentiate/Residuals.h"

#include "ir/Phase.h"
#include "ir/Types.h"

namespace mw {

Value Residuals::read(Value value) {
  if (!plan)
    return value;
  if (value.getParentBlock() != block)
    return outer ? outer->read(value) : value;
  if (Value seen = known.lookup(value))
    return seen;
  if (Value found = findSaved(value))
    return known[value] = found;
  if (Value source = getForwardedValue(value))
    return read(source);
  return recompute(cast<OpResult>(value));
}

Value Residuals::findSaved(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!backward)
    return argument ? value : plan->saved.lookup(value);
  if (Value stack = plan->saved.lookup(value))
    return sliceOf(stack);
  return argument ? sliceOf(block->getParentOp()->getOperand(argument.getArgNumber())) : Value();
}

Value Residuals::sliceOf(Value stack) {
  backward.getSlicedMutable().append(outer->read(stack));
  return backward.getBody()->addArgument(ScanOp::sliceType(stack.getType()), backward.getLoc());
}

Value Residuals::recompute(OpResult result) {
  Operation *op = result.getOwner();
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand, read(operand));
  Operation *copy = builder.clone(*op, operands);
  moveToPhase(copy, Phase::Recomputed);
  // A shared splat would couple the shardings of its users.
  if (!isGenerated(op))
    for (auto [original, again] : llvm::zip(op->getResults(), copy->getResults()))
      known[original] = again;
  return copy->getResult(result.getResultNumber());
}

} // namespace mw
