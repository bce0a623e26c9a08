// Verifiers of the ops in KernelOps.td.

#include "ir/ScalarRegion.h"
#include "ir/Types.h"

namespace mw {

SmallVector<Value> getKernelBuffers(Operation *kernel) {
  SmallVector<Value> buffers(kernel->getOperands());
  kernel->walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (isa<LoadOp, KernelOpInterface>(op) && isa<RankedTensorType>(operand.getType()) &&
          !llvm::is_contained(buffers, operand))
        buffers.push_back(operand);
  });

  llvm::append_range(buffers, kernel->getResults());
  return buffers;
}

/// Checks that `access` fits `domain` and, if there is a `tensor`, stays within it.
static LogicalResult verifyAccess(Operation *op, AccessAttr access, ArrayRef<int64_t> domain,
                                  Value tensor) {
  if (access.getStrides().size() != domain.size())
    return op->emitOpError("needs ") << domain.size() << " strides in " << access;
  int64_t lowest = access.getOffset(), highest = lowest;
  for (auto [stride, size] : llvm::zip(access.getStrides(), domain))
    (stride < 0 ? lowest : highest) += stride * (size - 1);
  if (tensor && (lowest < 0 || highest >= typeOf(tensor).getNumElements()))
    return op->emitOpError("reaches outside ") << tensor.getType() << " with " << access;
  return success();
}

/// `within` is a kernel, or one of its regions.
static LogicalResult verifyAccessesInRegions(auto *within, ArrayRef<int64_t> domain) {
  WalkResult walk = within->walk([&](Operation *op) -> WalkResult {
    if (auto load = dyn_cast<LoadOp>(op))
      return verifyAccess(op, load.getAccess(), domain,
                          load.getDynamicOffset() ? Value() : load.getTensor());
    if (auto index = dyn_cast<IndexOp>(op))
      return verifyAccess(op, index.getAccess(), domain, {});
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

static LogicalResult verifyElementCount(Operation *op, ValueRange tensors, int64_t count) {
  for (Value tensor : tensors)
    if (typeOf(tensor).getNumElements() != count)
      return op->emitOpError("needs ") << count << " elements in " << tensor.getType();
  return success();
}

LogicalResult MapKernelOp::verifyRegions() {
  ArrayRef<int64_t> domain = getDomain();
  if (getReducedDims() > domain.size() || (getCumulative() && getReducedDims() != 1))
    return emitOpError("cannot reduce ") << getReducedDims() << " dimensions";
  int64_t points = elementCount(domain.drop_back(getCumulative() ? 0 : getReducedDims()));
  SmallVector<Type> elements = llvm::map_to_vector(getResults(), elementOf);
  return success(succeeded(verifyElementCount(*this, getResults(), points)) &&
                 succeeded(verifyScalarRegion(getBody(), "body", {}, elements)) &&
                 succeeded(verifyAccessesInRegions(getOperation(), domain)));
}

int64_t MatmulKernelOp::getGroupCount() { return typeOf(getBounds()).getNumElements() - 1; }

bool MatmulKernelOp::rhsMovesAlong(size_t dim) {
  auto moves = [dim](auto op) { return op.getAccess().getStrides()[dim] != 0; };
  return getRhsAccess().getStrides()[dim] != 0 ||
         llvm::any_of(getWidening().getOps<IndexOp>(), moves) ||
         llvm::any_of(getWidening().getOps<LoadOp>(), moves);
}

int64_t MatmulKernelOp::getFlops() {
  return 2 * elementCount(getDomain().drop_front(isGrouped() && !groupsRows() ? 1 : 0));
}

static LogicalResult verifyGrouping(MatmulKernelOp op) {
  ArrayRef<int64_t> domain = op.getDomain();
  size_t count = op.getRowDims();
  if (op.getGrouping().size() != 2 ||
      !llvm::all_of(op.getGrouping(), [](Value tensor) { return elementOf(tensor).isInteger(64); }))
    return op.emitOpError("needs an order and bounds, both of i64");
  if (op.groupsRows() ? count + op.getContractedDims() > domain.size()
                      : count != op.getContractedDims() || count == domain.size() ||
                            domain.front() != op.getGroupCount())
    return op.emitOpError("cannot take ") << count << " dimensions for grouped rows";
  return verifyElementCount(
      op, op.getOrder(),
      elementCount(op.groupsRows() ? domain.take_front(count) : domain.take_back(count)));
}

LogicalResult MatmulKernelOp::verifyRegions() {
  if (getContractedDims() > getDomain().size())
    return emitOpError("cannot contract ") << getContractedDims() << " dimensions";
  Type element = elementOf(getLhs());
  if (!element.isFloat() || (!isWidened() && element != elementOf(getRhs())))
    return emitOpError("needs operands of one float type");
  if (isGrouped() && failed(verifyGrouping(*this)))
    return failure();
  Shape ofRhs = getDomain().vec();
  if (isGrouped() && groupsRows())
    ofRhs.push_back(getGroupCount());
  ArrayRef<int64_t> kept = getDomain().drop_back(getContractedDims());
  return success(
      succeeded(verifyAccess(*this, getLhsAccess(), getDomain(), getLhs())) &&
      succeeded(verifyAccess(*this, getRhsAccess(), ofRhs, getRhs())) &&
      succeeded(verifyElementCount(*this, getResult(), elementCount(kept))) &&
      succeeded(verifyScalarRegion(getEpilogue(), "epilogue", getAccumulatorType(element),
                                   elementOf(getResult()))) &&
      succeeded(verifyAccessesInRegions(&getEpilogue(), kept)) &&
      succeeded(verifyScalarRegion(getWidening(), "widening", elementOf(getRhs()),
                                   getAccumulatorType(element))) &&
      succeeded(verifyAccessesInRegions(&getWidening(), ofRhs)));
}

/// What the forward and the backward kernel have in common.
template <typename Op>
static LogicalResult verifyAttention(Op op, size_t scoreResults) {
  ArrayRef<int64_t> sizes = op.getSizes();
  if (sizes.size() != 7)
    return op.emitOpError("needs seven sizes");
  auto [b, h, g, q, k, d, e] =
      std::tuple{sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5], sizes[6]};
  Type score = getScoreType(op.getQuery()), boolean = IntegerType::get(op.getContext(), 1);
  SmallVector<Type> scores(scoreResults, score);
  return success(succeeded(verifyAccess(op, op.getQueryAccess(), {b, q, h, g, d}, op.getQuery())) &&
                 succeeded(verifyAccess(op, op.getKeyAccess(), {b, k, h, d}, op.getKey())) &&
                 succeeded(verifyAccess(op, op.getValueAccess(), {b, k, h, e}, op.getValue())) &&
                 succeeded(verifyElementCount(op, {op.getMax(), op.getSum()}, b * q * h * g)) &&
                 succeeded(verifyScalarRegion(op.getScore(), "score", score, scores)) &&
                 succeeded(verifyScalarRegion(op.getMask(), "mask", {}, boolean)) &&
                 succeeded(verifyScalarRegion(op.getDropout(), "dropout", {}, score)) &&
                 succeeded(verifyAccessesInRegions(op.getOperation(), sizes.take_front(5))));
}

LogicalResult AttentionKernelOp::verifyRegions() {
  if (!getState().empty() && getState().size() != 3)
    return emitOpError("needs a state of three tensors, or none");
  if (failed(verifyAttention(*this, 1)))
    return failure();
  return verifyElementCount(*this, getOutput(),
                            elementCount(getSizes().take_front(4)) * getSizes()[6]);
}

LogicalResult AttentionGradKernelOp::verifyRegions() {
  if (failed(verifyAttention(*this, 2)))
    return failure();
  ArrayRef<int64_t> sizes = getSizes();
  int64_t rows = elementCount(sizes.take_front(4)), keys = sizes[0] * sizes[1] * sizes[4];
  return success(succeeded(verifyAccess(*this, getOutputGradAccess(),
                                        {sizes[0], sizes[3], sizes[1], sizes[2], sizes[6]},
                                        getOutputGrad())) &&
                 succeeded(verifyElementCount(*this, getDelta(), rows)) &&
                 succeeded(verifyElementCount(*this, getQueryGrad(), rows * sizes[5])) &&
                 succeeded(verifyElementCount(*this, getKeyGrad(), keys * sizes[5])) &&
                 succeeded(verifyElementCount(*this, getValueGrad(), keys * sizes[6])));
}

LogicalResult ScatterKernelOp::verifyRegions() {
  if (getCollidingDims() > getDomain().size())
    return emitOpError("cannot have ") << getCollidingDims() << " colliding dimensions";
  SmallVector<Type> yielded{elementOf(getResult()), IntegerType::get(getContext(), 64)};
  return success(succeeded(verifyAccess(*this, getAccess(), getDomain(), getResult())) &&
                 succeeded(verifyScalarRegion(getBody(), "body", {}, yielded)) &&
                 succeeded(verifyAccessesInRegions(getOperation(), getDomain())));
}

LogicalResult SortKernelOp::verify() {
  if (!elementOf(getKeys()).isInteger(32) && !elementOf(getKeys()).isInteger(64))
    return emitOpError("needs keys of i32 or i64");
  if (!elementOf(getResult()).isInteger(64))
    return emitOpError("needs a result of i64");
  ArrayRef<int64_t> keys = shapeOf(getKeys()), result = shapeOf(getResult());
  if (keys.empty() || result.empty() || keys.drop_back() != result.drop_back() ||
      result.back() > keys.back())
    return emitOpError("needs keys of shape [..., n] and a result of shape [..., k], with k <= n");
  return success();
}

LogicalResult KernelGroupOp::verifyRegions() {
  SmallVector<Value> made;
  for (Operation &op : getBody()->without_terminator()) {
    if (!isa<KernelOpInterface>(op) || op.getNumResults() != 1 || !op.hasOneUse())
      return emitOpError("needs independent kernels of one result each");
    made.push_back(op.getResult(0));
  }
  if (!llvm::equal(made, getBody()->getTerminator()->getOperands()) ||
      !llvm::equal(ValueRange(made).getTypes(), getResultTypes()))
    return emitOpError("must yield each kernel's result, in order");
  return success();
}

} // namespace mw
