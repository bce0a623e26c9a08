#include "jobs/check/Choices.h"

#include "compiler/Compile.h"
#include "ir/Letters.h"
#include "ir/Program.h"
#include "ir/TensorBuilder.h"
#include "jobs/check/Intermediates.h"
#include "reference/Evaluator.h"

namespace mw {
namespace {

/// What is known of one top_k once it has been replaced.
struct Chooser {
  std::string location;
  /// Its dimension, and those after it.
  size_t trailingDims;
  bool takesSmallest;
};

} // namespace

/// Has a new argument make the op's choices.
static void dictate(func::FuncOp function, TopKOp op) {
  Value indices = addStackedArgument(function, op.getIndices(), op).second;
  std::string taken = Subscripts::alphabet(rankOf(indices)), whole = taken;
  whole[op.getDim()] = 'z';
  op->replaceAllUsesWith(ValueRange{
      TensorBuilder(op).gather(spell(whole, taken, taken), op.getInput(), indices), indices});
  op.erase();
}

/// How far the chosen scores are from the best ones, over the largest finite magnitude among them
/// all.
static double gapOf(std::vector<double> scores, ArrayRef<int64_t> chosen, bool takesSmallest) {
  auto isValid = [&](int64_t index) {
    return index >= 0 && index < std::ssize(scores) && llvm::count(chosen, index) == 1;
  };
  if (!llvm::all_of(chosen, isValid))
    return HUGE_VAL;
  double scale = 0, gap = 0;
  for (double &score : scores) {
    score = (std::isnan(score) ? HUGE_VAL : score) * (takesSmallest ? -1 : 1);
    scale = std::isfinite(score) ? std::max(scale, std::abs(score)) : scale;
  }
  auto taken = llvm::map_to_vector(chosen, [&](int64_t index) { return scores[index]; });
  std::ranges::sort(scores, std::greater());
  for (auto [got, best] : llvm::zip(taken, scores))
    gap = got == best ? gap : std::max(gap, std::abs(got - best));
  return gap == 0 ? 0 : gap / scale;
}

static void judge(const Chooser &chooser, const HostTensor &scores, const HostTensor &choices,
                  CheckResult::OtherChoices &found) {
  size_t dim = scores.shape.size() - chooser.trailingDims;
  int64_t size = scores.shape[dim], count = choices.shape[dim],
          inner = rowMajorStrides(scores.shape)[dim];
  std::vector<double> allScores = scores.toDoubles(), allChoices = choices.toDoubles(), row(size);
  Shape chosen(count), rows = scores.shape;
  rows.erase(rows.begin() + static_cast<int64_t>(dim));
  for (int64_t number = 0; number < elementCount(rows); ++number) {
    auto at = [&](int64_t length, int64_t index) {
      return (number / inner * length + index) * inner + number % inner;
    };
    for (int64_t index = 0; index < size; ++index)
      row[index] = allScores[at(size, index)];
    for (int64_t index = 0; index < count; ++index)
      chosen[index] = static_cast<int64_t>(allChoices[at(count, index)]);
    double gap = gapOf(row, chosen, chooser.takesSmallest);
    found.rows += gap > 0 ? 1 : 0;
    if (gap <= found.gap)
      continue;
    found.gap = gap;
    found.location = chooser.location;
    found.index = coordinatesOf(number, rows);
  }
}

std::optional<FollowedChoices> followChoicesOf(ModuleOp program, std::span<const HostTensor> inputs,
                                               double tolerance, Executor execute) {
  FollowedChoices followed{
      {.tolerance = tolerance}, flatten(program), {inputs.begin(), inputs.end()}, {}};
  func::FuncOp entry = getEntry(*followed.program);
  SmallVector<TopKOp> ops;
  entry.walk([&](TopKOp op) {
    if (isReachable(op) && elementOf(op.getInput()).isFloat())
      ops.push_back(op);
  });
  if (ops.empty())
    return std::nullopt;
  auto indices = llvm::map_to_vector(ops, [](TopKOp op) -> Value { return op.getIndices(); });
  std::vector<HostTensor> got = execute(*withResults(*followed.program, indices), inputs);
  ArrayRef<HostTensor> choices = ArrayRef(got).take_back(ops.size());
  llvm::append_range(followed.inputs, choices);

  SmallVector<Chooser> choosers;
  SmallVector<Value> scores;
  for (TopKOp op : ops) {
    choosers.push_back(
        {formatLocation(op.getLoc()), rankOf(op.getInput()) - op.getDim(), op.getSmallest()});
    // A value of its own, since the operand may come from outside the op's loops.
    scores.push_back(TensorBuilder(op).apply<StopGradientOp>(op.getInput()));
    dictate(entry, op);
  }
  followed.expected = evaluate(getEntry(*withResults(*followed.program, scores)), followed.inputs);
  for (auto [chooser, rows, chosen] :
       llvm::zip(choosers, ArrayRef(followed.expected).take_back(ops.size()), choices))
    judge(chooser, rows, chosen, followed.differences);
  followed.expected.resize(entry.getNumResults());
  if (followed.differences.rows == 0)
    return std::nullopt;
  return followed;
}

} // namespace mw
