#include "passes/differentiate/ActivityAnalysis.h"

namespace mw {

ActivityAnalysis::ActivityAnalysis(ArrayRef<Operation *> ops, ValueRange inputs)
    : varied(inputs.begin(), inputs.end()), parameters(varied) {
  for (Operation *op : ops)
    visit(op);
}

void ActivityAnalysis::inherit(Value value, Value source) {
  if (varies(source) && elementOf(value).isFloat())
    varied.insert(value);
}

void ActivityAnalysis::visit(Operation *op) {
  if (auto scan = dyn_cast<ScanOp>(op))
    return visit(scan);
  ResultRange results = op->getResults();
  if (isa<AttentionOp>(op))
    results = results.take_front(); // The statistics have no gradient.
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      for (Value result : results)
        inherit(result, operand);
  });
  if (isa<arith::ExtFOp, arith::TruncFOp, ConstrainOp, ReshapeOp, SliceOp, TransposeOp>(op) &&
      isParameter(op->getOperand(0)))
    parameters.insert(op->getResult(0));
}

void ActivityAnalysis::visit(ScanOp scan) {
  for (auto [argument, operand] : llvm::zip(scan.getBody()->getArguments(), scan.getOperands()))
    inherit(argument, operand);
  for (auto [slice, stack] : llvm::zip(scan.getSlices(), scan.getSliced()))
    if (isParameter(stack))
      parameters.insert(slice);

  OperandRange yielded = scan.getYield()->getOperands();
  size_t known = 0;
  do {
    for (Operation &op : scan.getBody()->without_terminator())
      visit(&op);
    known = varied.size();
    for (auto [carry, next] : llvm::zip(scan.getCarries(), yielded))
      inherit(carry, next);
  } while (known != varied.size());
  for (auto [result, value] : llvm::zip(scan.getResults(), yielded))
    inherit(result, value);
}

} // namespace mw
