// Turns a scalar region into a list of steps on rows.
#include "reference/ScalarRegion.h"

#include "reference/Constants.h"
#include "reference/numerics/Derivatives.h"

namespace mw::reference {

ScalarRegion::ScalarRegion(Block &body, ArrayRef<Lettered> extras)
    : takesScores(body.getNumArguments() > extras.size()), extraCount(extras.size()) {
  DenseMap<Value, size_t> numbers;
  for (BlockArgument argument : body.getArguments())
    numbers[argument] = argument.getArgNumber();
  for (auto [extra, argument] : llvm::zip(extras, body.getArguments().take_back(extras.size())))
    steps.push_back({[extra, used = !argument.use_empty()](const ScoreRow &row, auto) {
      return used ? row.elementsOf(extra) : HostTensor();
    }});
  for (Operation &op : body.without_terminator()) {
    steps.push_back(stepFor(&op, numbers));
    numbers.insert({op.getResult(0), numbers.size()});
  }
  yielded = numbers.at(body.getTerminator()->getOperand(0));
}

ScalarRegion::Step ScalarRegion::stepFor(Operation *op, const DenseMap<Value, size_t> &numbers) {
  checkTypes(op);
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return {[value = evaluateConstant(op, constant.getValue())](const ScoreRow &, auto) {
      return value;
    }};
  if (auto position = dyn_cast<PositionOp>(op))
    return {[letter = AttentionOp::kScoreLetters[static_cast<size_t>(position.getDim())]](
                const ScoreRow &row, auto) { return row.positions(letter); }};

  Step step{[function = Elementwise(op)](const ScoreRow &, auto in) { return function(in); },
            op->getName().getStringRef()};
  for (Value operand : op->getOperands())
    step.operands.push_back(numbers.at(operand));
  return step;
}

SmallVector<HostTensor, 3> ScalarRegion::operandsOf(const Step &step, const Values &values) {
  return llvm::map_to_vector<3>(step.operands, [&](size_t number) { return values[number]; });
}

ScalarRegion::Values ScalarRegion::computeAll(const ScoreRow &row, const HostTensor &scores) const {
  Values values;
  if (takesScores)
    values.push_back(scores);
  for (const Step &step : steps)
    values.push_back(step.compute(row, operandsOf(step, values)));
  return values;
}

HostTensor ScalarRegion::apply(const ScoreRow &row, const HostTensor &scores) const {
  return computeAll(row, scores)[yielded];
}

RowFunction::Gradients ScalarRegion::pullBack(const ScoreRow &row, const HostTensor &scores,
                                              const HostTensor &gradient) const {
  Values values = computeAll(row, scores), gradients(values.size());
  gradients[yielded] = gradient;
  for (size_t number = yielded + 1; number-- > size_t{takesScores};) {
    const Step &step = steps[number - takesScores];
    if (!gradients[number].data)
      continue;
    SmallVector<HostTensor, 3> operands = operandsOf(step, values);
    for (auto [index, operand] : llvm::enumerate(step.operands))
      accumulate(gradients[operand], pullBackElementwise(step.name, index, operands, values[number],
                                                         gradients[number]));
  }
  return {takesScores ? gradients.front() : HostTensor(),
          ArrayRef(gradients).slice(takesScores, extraCount).vec()};
}

} // namespace mw::reference
