#include "passes/differentiate/AttentionDerivative.h"

#include "passes/attention/AttentionChoice.h"
#include "passes/attention/DenseAttention.h"

namespace mw {

/// Has a score region yield the new score's derivative by the old one too.
static LogicalResult addDerivative(Region &score) {
  if (score.empty())
    return success();
  Operation *yield = score.front().getTerminator();
  TensorBuilder b(yield);
  Value changed = yield->getOperand(0);
  FailureOr<SmallVector<Value>> derivative =
      pullBack(b, nullptr, changed, b.constantLike(changed, 1), score.getArgument(0));
  if (succeeded(derivative))
    yield->insertOperands(1, *derivative);
  return derivative;
}

/// The fused kernel sums over no more than q, k and v. A bias's gradient comes from the graph with
/// all the scores in it, which is no larger than a bias usually is.
static LogicalResult differentiateExtras(BackwardPass &backwardPass, AttentionOp op, Value dy) {
  auto matters = [&](size_t extra) {
    Region &score = op.getScore(), &dropout = op.getDropout();
    return backwardPass.activity.varies(op.getExtras()[extra]) &&
           ((!score.empty() && !score.getArgument(extra + 1).use_empty()) ||
            (!dropout.empty() && !dropout.getArgument(extra).use_empty()));
  };
  auto varied = llvm::filter_to_vector(llvm::seq(op.getExtras().size()), matters);
  if (varied.empty())
    return success();

  TensorBuilder &b = backwardPass.b;
  AttentionInputs inputs{backwardPass.primal(op.getQuery()), backwardPass.primal(op.getKey()),
                         backwardPass.primal(op.getValue())};
  for (Value extra : op.getExtras())
    inputs.extras.push_back(backwardPass.primal(extra));
  for (auto [positions, size] : llvm::zip(inputs.positions, op.getScoreShape()))
    positions = b.iota(size, 0);
  // One tensor may stand in several places, each with a term of its own.
  SmallVector<Value> leaves;
  for (size_t extra : varied) {
    Value &tensor = inputs.extras[extra];
    leaves.push_back(tensor = ReshapeOp::create(b, tensor.getType(), tensor));
  }

  SmallVector<Value> results = attendAtOnce(b, op, inputs);
  SmallVector<std::pair<Value, Value>, 2> seeds{{results[0], dy}};
  if (ResultRange given = op.getStatistics(); backwardPass.hasCotangent(given[1]))
    seeds.emplace_back(b.mul(results[2], weightOf(b, results[1], backwardPass.primal(given[0]))),
                       backwardPass.cotangent(given[1]));
  for (auto [output, seed] : seeds) {
    FailureOr<SmallVector<Value>> terms =
        pullBack(b, leaves.back().getDefiningOp(), output, seed, leaves);
    if (failed(terms))
      return failure();
    for (auto [extra, term] : llvm::zip(varied, *terms))
      backwardPass.add(op.getExtras()[extra], [&] { return term; });
  }
  return success();
}

LogicalResult differentiateAttention(BackwardPass &backwardPass, AttentionOp op) {
  TensorBuilder &b = backwardPass.b;
  Value dy = backwardPass.cotangent(op.getResult());
  auto primals = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return backwardPass.primal(value); });
  };
  auto widened = [&](Value tensor) { return b.convert(tensor, op.getScoreType()); };
  auto gradientType = [&](Value tensor) { return typeOf(tensor).clone(op.getScoreType()); };

  SmallVector<Value> operands = primals(op.getOperands()), results = primals(op.getResults());
  Value delta = b.reduce(Reduction::Sum, b.mul(widened(dy), widened(results[0])), 4);
  // A score's term in its row's sum is its weight times that sum, so it enters as delta does.
  if (Value sum = op.getStatistics().back(); backwardPass.hasCotangent(sum))
    delta = b.sub(delta, b.mul(backwardPass.cotangent(sum), results[2]));
  auto gradient = AttentionGradOp::create(
      b, gradientType(op.getQuery()), gradientType(op.getKey()), gradientType(op.getValue()),
      operands[0], operands[1], operands[2], dy, results[1], results[2], delta,
      ValueRange(operands).drop_front(3), op.getExtraDims(), op.getScaleAttr());
  gradient->setAttr(kOriginAttr, op->getAttr(kOriginAttr));
  for (auto [from, to] : llvm::zip(op->getRegions(), gradient->getRegions())) {
    IRMapping mapping;
    from.cloneInto(&to, mapping);
  }
  if (failed(addDerivative(gradient.getScore())))
    return failure();

  for (auto [operand, term] : llvm::zip(op.getOperands(), gradient.getResults()))
    backwardPass.add(operand, [&] { return term; });
  return differentiateExtras(backwardPass, op, dy);
}

} // namespace mw
