#include "passes/differentiate/Tape.h"

#include "ir/Phase.h"
#include "ir/Types.h"

namespace mw {

Value Tape::read(Value value) {
  if (!kept)
    return value;
  if (value.getParentBlock() != block)
    return outer ? outer->read(value) : value;
  if (Value seen = known.lookup(value))
    return seen;
  if (Value found = find(value))
    return known[value] = found;
  return recompute(cast<OpResult>(value));
}

Value Tape::find(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!backward)
    return argument ? value : kept->lookup(value);
  if (Value stack = kept->lookup(value))
    return sliceOf(stack);
  return argument ? sliceOf(block->getParentOp()->getOperand(argument.getArgNumber())) : Value();
}

Value Tape::sliceOf(Value stack) {
  backward.getSlicedMutable().append(outer->read(stack));
  return backward.getBody()->addArgument(ScanOp::sliceType(stack.getType()), backward.getLoc());
}

Value Tape::recompute(OpResult result) {
  Operation *op = result.getOwner();
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand, read(operand));
  Operation *copy = builder.clone(*op, operands);
  copy->setLoc(inPhase(op->getLoc(), Phase::Recomputed));
  // A shared splat would tie the shardings of its users together.
  if (!isGenerated(op))
    for (auto [original, again] : llvm::zip(op->getResults(), copy->getResults()))
      known[original] = again;
  return copy->getResult(result.getResultNumber());
}

} // namespace mw
