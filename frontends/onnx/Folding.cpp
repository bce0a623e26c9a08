#include "frontends/onnx/Folding.h"

#include "reference/Constants.h"
#include "reference/Operations.h"
#include "reference/numerics/Wide.h"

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
  auto truths = llvm::map_to_vector(bytes, [](char byte) { return byte != 0; });
  return arith::ConstantOp::create(b, DenseElementsAttr::get(type, ArrayRef(truths)));
}

std::optional<double> getSplat(Value tensor) {
  SplatElementsAttr splat;
  if (!matchPattern(tensor, m_Constant(&splat)))
    return std::nullopt;
  return reference::evaluateConstant(nullptr, splat.getSplatValue<Attribute>()).toDoubles().front();
}

static bool canEvaluate(Operation *op) {
  return !isa<AttentionOp, ScatterOp>(op) && sizeOf(op->getResult(0)) <= kMaxFoldedElements;
}

Value foldOp(Operation *op) {
  SmallVector<DenseElementsAttr> constants(op->getNumOperands());
  int64_t room = 0;
  for (auto [operand, constant] : llvm::zip(op->getOperands(), constants)) {
    if (!matchPattern(operand, m_Constant(&constant)))
      return {};
    room += sizeOf(operand);
  }
  if (constants.empty())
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

std::optional<HostTensor>
evaluateTensor(Value tensor, function_ref<std::optional<HostTensor>(BlockArgument)> argument) {
  if (isEmpty(tensor))
    return HostTensor::allocate(reference::wideType(getDType(tensor.getType())),
                                shapeOf(tensor).vec());
  llvm::SetVector<Value> needed;
  needed.insert(tensor);
  SmallVector<Operation *> ops;
  for (size_t next = 0; next < needed.size(); ++next) {
    if (Operation *op = needed[next].getDefiningOp()) {
      if (!canEvaluate(op))
        return std::nullopt;
      needed.insert_range(op->getOperands());
      ops.push_back(op);
    }
  }

  DenseMap<Value, HostTensor> values;
  for (Value value : needed) {
    if (auto leaf = dyn_cast<BlockArgument>(value)) {
      std::optional<HostTensor> given = argument(leaf);
      if (!given)
        return std::nullopt;
      values[leaf] = reference::widen(*given, getDType(leaf.getType()));
    }
  }
  llvm::sort(ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *op : ops) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return values.at(x); });
    values[op->getResult(0)] = reference::evaluateOp(op, operands).front();
  }
  return values.at(tensor);
}

} // namespace mw::onnx
