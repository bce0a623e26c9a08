#include "frontends/onnx/FusedProjections.h"

#include "ir/TensorBuilder.h"

namespace mw::onnx {

/// The width of the slices of the last dimension that are all that `tensor` is used for, or 0.
static int64_t partWidth(Value tensor) {
  ArrayRef<int64_t> whole = shapeOf(tensor);
  int64_t width = 0;
  for (Operation *user : tensor.getUsers()) {
    auto slice = dyn_cast<SliceOp>(user);
    if (!slice || shapeOf(slice).drop_back() != whole.drop_back())
      return 0;
    width = width ? width : shapeOf(slice).back();
    if (shapeOf(slice).back() != width || slice.getOffsets().back() % width != 0)
      return 0;
  }
  return width > 1 && whole.back() % width == 0 ? width : 0;
}

/// Gives one dimension of an argument the sizes [parts, width].
static void factor(BlockArgument weight, size_t dim, int64_t width) {
  SmallVector<int64_t> shape(shapeOf(weight));
  shape[dim] /= width;
  shape.insert(shape.begin() + dim + 1, width);
  weight.setType(typeOf(weight).clone(shape));
}

static void split(EinsumOp einsum, function_ref<BlockArgument(Value)> ownWeight) {
  BlockArgument weight = ownWeight(einsum.getRhs()), bias;
  Subscripts subscripts = einsum.getSubscripts();
  if (!weight || subscripts.result.empty() || subscripts.lhs.contains(subscripts.result.back()))
    return;
  auto last = static_cast<int64_t>(rankOf(einsum) - 1);
  Value result = einsum;
  if (auto sum = einsum->hasOneUse() ? dyn_cast<arith::AddFOp>(*einsum->user_begin()) : nullptr) {
    auto spread = sum->getOperand(sum.getLhs() == result).getDefiningOp<BroadcastOp>();
    if (!spread || !spread->hasOneUse() || spread.getDims() != ArrayRef(last) ||
        shapeOf(spread.getInput()).back() == 1)
      return;
    bias = ownWeight(spread.getInput());
    result = bias ? sum.getResult() : result;
  }
  int64_t width = partWidth(result);
  if (width == 0)
    return;

  size_t dim = subscripts.rhs.find(subscripts.result.back());
  factor(weight, dim, width);
  if (bias)
    factor(bias, 0, width);
  for (Operation *slice : result.getUsers()) {
    TensorBuilder b(slice);
    b.setLoc(einsum.getLoc());
    int64_t index = cast<SliceOp>(slice).getOffsets().back() / width;
    Value part = b.einsum(einsum.getSpec(), einsum.getLhs(), b.sliceAt(weight, dim, index));
    if (bias)
      part = b.add(part, b.broadcast(b.sliceAt(bias, 0, index), shapeOf(part), last));
    slice->getResult(0).replaceAllUsesWith(part);
  }
}

void splitFusedProjections(Block &body, function_ref<bool(BlockArgument)> isWeight) {
  auto ownWeight = [&](Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument && argument.hasOneUse() && isWeight(argument) ? argument : BlockArgument();
  };
  for (EinsumOp einsum : llvm::to_vector(body.getOps<EinsumOp>()))
    split(einsum, ownWeight);
}

} // namespace mw::onnx
