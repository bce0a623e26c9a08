// Turns a scalar region into a list of steps on rows.
#include "reference/ScalarRegion.h"

#include "reference/Constants.h"

namespace mw::reference {

ScalarRegion::ScalarRegion(Block &body, ArrayRef<Lettered> extras)
    : takesScores(body.getNumArguments() > extras.size()) {
  DenseMap<Value, size_t> numbers;
  for (BlockArgument argument : body.getArguments())
    numbers[argument] = argument.getArgNumber();
  for (auto [extra, argument] : llvm::zip(extras, body.getArguments().take_back(extras.size())))
    steps.emplace_back(
        [extra, used = !argument.use_empty()](const ScoreRow &row, ArrayRef<HostTensor>) {
          return used ? row.elementsOf(extra) : HostTensor();
        });
  for (Operation &op : body.without_terminator()) {
    steps.push_back(stepFor(&op, numbers));
    numbers.insert({op.getResult(0), numbers.size()});
  }
  yielded = numbers.at(body.getTerminator()->getOperand(0));
}

ScalarRegion::Step ScalarRegion::stepFor(Operation *op, const DenseMap<Value, size_t> &numbers) {
  checkTypes(op);
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return [value = evaluateConstant(op, constant.getValue())](
               const ScoreRow &, ArrayRef<HostTensor>) { return value; };
  if (auto position = dyn_cast<PositionOp>(op))
    return [letter = AttentionOp::kScoreLetters[static_cast<size_t>(position.getDim())]](
               const ScoreRow &row, ArrayRef<HostTensor>) { return row.positions(letter); };

  SmallVector<size_t> inputs;
  for (Value operand : op->getOperands())
    inputs.push_back(numbers.at(operand));
  return [function = Elementwise(op), inputs](const ScoreRow &, ArrayRef<HostTensor> earlier) {
    SmallVector<HostTensor, 3> operands;
    for (size_t input : inputs)
      operands.push_back(earlier[input]);
    return function(operands);
  };
}

HostTensor ScalarRegion::operator()(const ScoreRow &row, const HostTensor &scores) const {
  SmallVector<HostTensor, 16> values;
  if (takesScores)
    values.push_back(scores);
  for (const Step &step : steps)
    values.push_back(step(row, values));
  return values[yielded];
}

} // namespace mw::reference
