// Ops that make a tensor from attributes and shapes, and the sequences that exist only at import.
#include "frontends/onnx/ops/Translations.h"

namespace mw::onnx {

static Value integers(TensorBuilder &b, ArrayRef<int64_t> shape, ArrayRef<int64_t> values) {
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(RankedTensorType::get(shape, b.getI64Type()), values));
}

static Value filled(Site &n, const Shape &shape, const HostTensor &elements) {
  Type element = getElementType(elements.dtype, n.b.getContext());
  return makeConstant(n.b, RankedTensorType::get(shape, element), elements);
}

static Value constant(Site &n) {
  if (const auto *tensor = n.find<StoredTensor>("value"))
    return filled(n, tensor->shape, tensor->read());
  if (const auto *number = n.find<int64_t>("value_int"))
    return integers(n.b, {}, *number);
  if (const auto *list = n.find<Shape>("value_ints"))
    return integers(n.b, std::ssize(*list), *list);
  if (const auto *number = n.find<double>("value_float"))
    return n.b.constant(RankedTensorType::get({}, n.b.getF32Type()), *number);
  const auto *list = n.find<std::vector<double>>("value_floats");
  if (!list)
    n.refuse("its value must be numbers or a dense tensor");
  return filled(n, {std::ssize(*list)}, HostTensor::of(DType::F32, {std::ssize(*list)}, *list));
}

static Value constantOfShape(Site &n) {
  const auto *value = n.find<StoredTensor>("value");
  n.require(!value || elementCount(value->shape) == 1, "its value must have one element");
  return filled(n, n.checked(n.knownIntegers(0)),
                value ? value->read() : HostTensor::allocate(DType::F32, {}));
}

static Value shape(Site &n) {
  ArrayRef<int64_t> sizes = shapeOf(n.any(0));
  auto rank = static_cast<int64_t>(sizes.size());
  auto place = [&](int64_t given) {
    return std::clamp(given < 0 ? given + rank : given, {}, rank);
  };
  int64_t start = place(n.integer("start", 0));
  int64_t count = std::max<int64_t>(place(n.integer("end", rank)) - start, 0);
  return integers(n.b, count, sizes.slice(start, count));
}

/// An iota, so that a mask that is made of it remains a function of position.
static Value range(Site &n) {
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

static Value sequenceAt(Site &n) {
  ValueRange tensors = n.sequence(0);
  return tensors[n.axis(n.knownInteger(1), tensors.size())];
}

static Value sequenceConstruct(Site &n) {
  return n.makeSequence(
      llvm::map_to_vector(llvm::seq(n.inputCount()), [&](size_t index) { return n.any(index); }));
}

Translations sourceOps() {
  return {
      {"Constant", constant},
      {"ConstantOfShape", constantOfShape},
      {"Range", range},
      {"SequenceAt", sequenceAt},
      {"SequenceConstruct", sequenceConstruct},
      {"SequenceLength", [](Site &n) { return integers(n.b, {}, int64_t(n.sequence(0).size())); }},
      {"Shape", shape},
      {"Size", [](Site &n) { return integers(n.b, {}, typeOf(n.any(0)).getNumElements()); }},
  };
}

} // namespace mw::onnx
