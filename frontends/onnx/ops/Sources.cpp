// Ops that make a tensor from attributes and shapes, and the sequences that exist only at import.
#include "frontends/onnx/ops/Translations.h"

namespace mw::onnx {

static Value integers(TensorBuilder &b, ArrayRef<int64_t> shape, ArrayRef<int64_t> values) {
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(RankedTensorType::get(shape, b.getI64Type()), values));
}

static Value filled(NodeSite &n, const Shape &shape, const HostTensor &elements) {
  Type element = getElementType(elements.dtype, n.b.getContext());
  return makeConstant(n.b, RankedTensorType::get(shape, element), elements);
}

static Value constant(NodeSite &n) {
  if (const auto *tensor = n.find<StoredTensor>("value"))
    return filled(n, tensor->shape, tensor->read());
  if (const auto *number = n.find<int64_t>("value_int"))
    return integers(n.b, {}, *number);
  if (const auto *list = n.find<Shape>("value_ints"))
    return integers(n.b, std::ssize(*list), *list);
  if (const auto *number = n.find<double>("value_float"))
    return n.b.scalarTensor(n.b.getF32Type(), *number);
  const auto *list = n.find<std::vector<double>>("value_floats");
  if (!list)
    n.refuse("its value must be numbers or a dense tensor");
  return filled(n, {std::ssize(*list)}, HostTensor::of(DType::F32, {std::ssize(*list)}, *list));
}

static Value constantOfShape(NodeSite &n) {
  const auto *value = n.find<StoredTensor>("value");
  n.require(!value || elementCount(value->shape) == 1, "its value must have one element");
  return filled(n, n.checked(n.knownIntegers(0)),
                value ? value->read() : HostTensor::allocate(DType::F32, {}));
}

static Value shape(NodeSite &n) {
  ArrayRef<int64_t> sizes = shapeOf(n.any(0));
  auto rank = static_cast<int64_t>(sizes.size());
  auto position = [&](int64_t given) {
    return std::clamp(given < 0 ? given + rank : given, {}, rank);
  };
  int64_t start = position(n.integer("start", 0));
  int64_t count = std::max<int64_t>(position(n.integer("end", rank)) - start, 0);
  return integers(n.b, count, sizes.slice(start, count));
}

/// An iota, so that a mask that is made of it remains a function of position.
static Value range(NodeSite &n) {
  double start = n.knownNumber(0), step = n.knownNumber(2);
  double count = std::ceil((n.knownNumber(1) - start) / step);
  n.require(step != 0 && count <= double(kMaxDimension), "it has no end");
  Shape shape{count > 0 ? static_cast<int64_t>(count) : 0};
  Type element = elementOf(n.any(0)), wide = getAccumulatorType(element);
  auto spread = [&](size_t index) {
    return n.broadcast(n.b.convert(n.scalar(index), wide), shape);
  };
  Value values = n.b.convert(n.b.iota(shape, 0), wide);
  if (step != 1)
    values = n.b.mul(values, spread(2));
  return n.b.convert(start != 0 ? n.b.add(values, spread(0)) : values, element);
}

static Value sequenceAt(NodeSite &n) {
  ValueRange tensors = n.sequence(0);
  return tensors[n.axis(n.knownInteger(1), tensors.size())];
}

static Value sequenceConstruct(NodeSite &n) {
  return n.makeSequence(
      llvm::map_to_vector(llvm::seq(n.inputCount()), [&](size_t index) { return n.any(index); }));
}

static Value sequenceEmpty(NodeSite &n) {
  n.ignore("dtype");
  return n.makeSequence({});
}

static Value sequenceInsert(NodeSite &n) {
  SmallVector<Value> tensors = n.sequence(0);
  int64_t size = std::ssize(tensors), position = n.has(2) ? n.knownInteger(2) : size;
  tensors.insert(tensors.begin() + (position == size ? size : n.axis(position, size)), n.any(1));
  return n.makeSequence(tensors);
}

static Value concatFromSequence(NodeSite &n) {
  SmallVector<Value> tensors = n.sequence(0);
  n.require(!tensors.empty(), "its sequence is empty");
  bool stacks = n.flag("new_axis");
  int64_t dim = n.axis(n.integer("axis"), rankOf(tensors.front()) + stacks);
  for (Value &tensor : tensors) {
    Shape sizes = shapeOf(tensor).vec();
    if (stacks)
      sizes.insert(sizes.begin() + n.axis(dim, sizes.size() + 1), 1);
    tensor = n.b.reshape(tensor, sizes);
  }
  return concatenate(n, tensors, dim);
}

Translations sourceOps() {
  return {
      {"ConcatFromSequence", concatFromSequence},
      {"Constant", constant},
      {"ConstantOfShape", constantOfShape},
      {"Range", range},
      {"SequenceAt", sequenceAt},
      {"SequenceConstruct", sequenceConstruct},
      {"SequenceEmpty", sequenceEmpty},
      {"SequenceInsert", sequenceInsert},
      {"SequenceLength",
       [](NodeSite &n) { return integers(n.b, {}, int64_t(n.sequence(0).size())); }},
      {"Shape", shape},
      {"Size", [](NodeSite &n) { return integers(n.b, {}, typeOf(n.any(0)).getNumElements()); }},
  };
}

} // namespace mw::onnx
