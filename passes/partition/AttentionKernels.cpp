#include "passes/partition/AttentionKernels.h"

namespace mw {

std::optional<size_t> dimOfExtra(AnyAttention op, size_t extra, ScoreDim dim) {
  SmallVector<ScoreDim> dims = op.getDimsOfExtra(extra);
  auto *found = llvm::find(dims, dim);
  return found == dims.end() ? std::nullopt : std::optional<size_t>(found - dims.begin());
}

void setKeyPositions(TensorBuilder &b, AnyAttention op, AttentionInputs &inputs, Value positions) {
  inputs.positions[static_cast<size_t>(ScoreDim::Key)] = positions;
  for (auto [index, tile] : llvm::enumerate(inputs.extras))
    if (std::optional<size_t> dim = dimOfExtra(op, index, ScoreDim::Key);
        dim && dimOfExtra(op, index, ScoreDim::Query))
      tile = b.take(tile, *dim, positions);
}

static AccessAttr dense(Value tensor) {
  return AccessAttr::get(tensor.getContext(), rowMajorStrides(shapeOf(tensor)), 0);
}

static SmallVector<int64_t> sizesOf(const AttentionInputs &inputs) {
  ArrayRef<int64_t> q = shapeOf(inputs.query), v = shapeOf(inputs.value);
  return {q[0], q[2], q[3], q[1], v[1], q[4], v[3]};
}

static int64_t usefulBlock(int64_t block, const AttentionInputs &inputs) {
  return std::min(block, std::max(shapeOf(inputs.query)[1], shapeOf(inputs.key)[1]));
}

/// Gives `kernel` the op's number, and its score, mask and dropout regions.
static ValueRange complete(TensorBuilder &b, Operation *kernel, AnyAttention op,
                           const AttentionInputs &inputs) {
  if (Attribute number = op->getAttr(kAttentionNumberAttr))
    kernel->setAttr(kAttentionNumberAttr, number);
  if (inputs.haloPart)
    kernel->setAttr(kHaloStepAttr, b.getI64IntegerAttr(static_cast<int64_t>(*inputs.haloPart) + 1));

  ScoreCode code(b, op, inputs, [&](Value tensor, ArrayRef<ScoreDim> dims) -> Value {
    std::array<int64_t, 5> strides{};
    for (auto [dim, stride] : llvm::zip(dims, rowMajorStrides(shapeOf(tensor))))
      strides[static_cast<size_t>(dim)] = stride;
    return LoadOp::create(b, tensor, AccessAttr::get(b.getContext(), strides, 0), Value());
  });
  OpBuilder::InsertionGuard guard(b);
  if (!op.getScore().empty()) {
    Block *body = b.createBlock(&kernel->getRegion(0), {}, op.getScoreType(), b.getLoc());
    YieldOp::create(b, code.score(body->getArgument(0)));
  }
  if (code.hasMask()) {
    b.createBlock(&kernel->getRegion(1));
    YieldOp::create(b, code.mask());
  }
  if (!op.getDropout().empty()) {
    b.createBlock(&kernel->getRegion(2));
    YieldOp::create(b, code.dropout());
  }
  return kernel->getResults();
}

ValueRange attendBlockwise(TensorBuilder &b, AnyAttention op, const AttentionInputs &inputs,
                           int64_t block, ValueRange state, bool normalise) {
  ArrayRef<int64_t> q = shapeOf(inputs.query);
  auto statistic = RankedTensorType::get(q.drop_back(), op.getScoreType());
  auto output = RankedTensorType::get({q[0], q[1], q[2], q[3], shapeOf(inputs.value).back()},
                                      normalise ? elementOf(inputs.query) : op.getScoreType());
  auto kernel = AttentionKernelOp::create(
      b, output, statistic, statistic, sizesOf(inputs), usefulBlock(block, inputs),
      op.getScaleAttr().getValue(), normalise, inputs.query, dense(inputs.query), inputs.key,
      dense(inputs.key), inputs.value, dense(inputs.value), state);
  return complete(b, kernel, op, inputs);
}

ValueRange differentiateBlockwise(TensorBuilder &b, AnyAttention op, const AttentionInputs &inputs,
                                  int64_t block, Value queryGrad) {
  auto gradientType = [&](Value tile) { return typeOf(tile).clone(op.getScoreType()); };
  auto kernel = AttentionGradKernelOp::create(
      b, gradientType(inputs.query), gradientType(inputs.key), gradientType(inputs.value),
      sizesOf(inputs), usefulBlock(block, inputs), op.getScaleAttr().getValue(), inputs.query,
      dense(inputs.query), inputs.key, dense(inputs.key), inputs.value, dense(inputs.value),
      inputs.outputGrad, dense(inputs.outputGrad), inputs.max, inputs.sum, inputs.delta, queryGrad);
  return complete(b, kernel, op, inputs);
}

} // namespace mw
