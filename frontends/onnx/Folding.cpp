#include "frontends/onnx/Folding.h"

#include "reference/Constants.h"
#include "reference/Operations.h"
#include "reference/numerics/Wide.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace mw::onnx {

static int64_t sizeOf(Value tensor) { return typeOf(tensor).getNumElements(); }

Value makeEmpty(TensorBuilder &b, ArrayRef<int64_t> shape, Type element) {
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(RankedTensorType::get(shape, element), ArrayRef<Attribute>()));
}

Value makeConstant(TensorBuilder &b, RankedTensorType type, const HostTensor &elements) {
  if (isEmpty(type.getShape()))
    return makeEmpty(b, type.getShape(), type.getElementType());
  HostTensor typed = elements.as(getDType(type));
  ArrayRef bytes(reinterpret_cast<const char *>(typed.data.get()), typed.bytes());
  if (typed.dtype != DType::Bool)
    return arith::ConstantOp::create(b, DenseElementsAttr::getFromRawBuffer(type, bytes));
  auto booleans = llvm::map_to_vector(bytes, [](char byte) { return byte != 0; });
  return arith::ConstantOp::create(b, DenseElementsAttr::get(type, ArrayRef(booleans)));
}

std::optional<double> getSplat(Value tensor) {
  SplatElementsAttr splat;
  if (!matchPattern(tensor, m_Constant(&splat)))
    return std::nullopt;
  return reference::evaluateConstant(nullptr, splat.getSplatValue<Attribute>()).toDoubles().front();
}

static bool canEvaluate(Operation *op) {
  return op->getNumRegions() == 0 && !isa<ScatterOp>(op) &&
         sizeOf(op->getResult(0)) <= kMaxFoldedElements;
}

Value foldOp(Operation *op) {
  SmallVector<DenseElementsAttr> constants(op->getNumOperands());
  int64_t room = 0;
  for (auto [operand, constant] : llvm::zip(op->getOperands(), constants)) {
    if (!matchPattern(operand, m_Constant(&constant)))
      return {};
    room += sizeOf(operand);
  }
  if (constants.empty() || op->getNumResults() != 1)
    return {};

  TensorBuilder b(op);
  RankedTensorType type = typeOf(op->getResult(0));
  bool splats = llvm::all_of(constants, [](DenseElementsAttr each) { return each.isSplat(); });
  if (splats && isa<BroadcastOp, TransposeOp, ReshapeOp, SliceOp, ReverseOp>(op))
    return arith::ConstantOp::create(b, constants.front().resizeSplat(type));
  bool once = splats && isElementwise(op);
  if (!once && (!canEvaluate(op) || room > kMaxFoldedElements || type.getNumElements() > room))
    return {};
  auto operands = llvm::map_to_vector(constants, [&](DenseElementsAttr each) {
    return reference::evaluateConstant(op, once ? each.getSplatValue<Attribute>() : each);
  });
  return makeConstant(b, type, reference::evaluateOp(op, operands).front());
}

/// The values that an op's results are computed from. For a branch, those are its condition, and
/// what each region yields. Nothing if the op cannot be evaluated.
static std::optional<SmallVector<Value>> sourcesOf(Operation *op) {
  SmallVector<Value> sources(op->getOperands());
  if (!isa<IfOp>(op))
    return canEvaluate(op) ? std::optional(sources) : std::nullopt;
  for (Region &region : op->getRegions())
    llvm::append_range(sources, region.front().getTerminator()->getOperands());
  return sources;
}

namespace {

/// What a tensor is computed from.
struct Dependencies {
  llvm::SetVector<BlockArgument> arguments;
  /// Each op with its sources, after the ops that define them.
  llvm::MapVector<Operation *, SmallVector<Value>> ops;
};

} // namespace

static std::optional<Dependencies> findDependencies(Value tensor) {
  Dependencies found;
  auto isMissing = [&](Value value) {
    if (auto argument = dyn_cast<BlockArgument>(value))
      return !found.arguments.contains(argument);
    return !found.ops.contains(value.getDefiningOp());
  };
  for (SmallVector<Value> pending{tensor}; !pending.empty();) {
    Operation *op = pending.back().getDefiningOp();
    if (!op) {
      found.arguments.insert(cast<BlockArgument>(pending.pop_back_val()));
      continue;
    }
    std::optional<SmallVector<Value>> sources = sourcesOf(op);
    if (!sources)
      return std::nullopt;
    if (llvm::any_of(*sources, isMissing)) {
      llvm::append_range(pending, llvm::make_filter_range(*sources, isMissing));
    } else {
      found.ops.try_emplace(op, *sources);
      pending.pop_back();
    }
  }
  return found;
}

std::optional<HostTensor>
evaluateTensor(Value tensor, function_ref<std::optional<HostTensor>(BlockArgument)> argument) {
  if (isEmpty(tensor))
    return HostTensor::allocate(reference::wideType(getDType(tensor.getType())),
                                shapeOf(tensor).vec());
  std::optional<Dependencies> needed = findDependencies(tensor);
  if (!needed)
    return std::nullopt;

  DenseMap<Value, HostTensor> values;
  for (BlockArgument leaf : needed->arguments) {
    std::optional<HostTensor> given = argument(leaf);
    if (!given)
      return std::nullopt;
    values[leaf] = reference::widen(*given, getDType(leaf.getType()));
  }
  for (const auto &[op, sources] : needed->ops) {
    auto operands = llvm::map_to_vector(sources, [&](Value x) { return values.at(x); });
    if (isa<IfOp>(op)) {
      size_t first = operands.front().toDoubles().front() != 0 ? 1 : 1 + op->getNumResults();
      for (OpResult result : op->getResults())
        values[result] = operands[first + result.getResultNumber()];
      continue;
    }
    for (auto [result, elements] : llvm::zip(op->getResults(), reference::evaluateOp(op, operands)))
      values[result] = elements;
  }
  return values.at(tensor);
}

std::optional<HostTensor> evaluateIfConstant(Value tensor) {
  return evaluateTensor(tensor, [](BlockArgument) { return std::nullopt; });
}

} // namespace mw::onnx
