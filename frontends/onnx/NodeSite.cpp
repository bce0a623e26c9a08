#include "frontends/onnx/NodeSite.h"

#include "reference/numerics/Wide.h"
#include "support/Error.h"

namespace mw::onnx {

void NodeSite::refuse(const Twine &reason) const {
  throw InputError(("node '" + node.name + "' (" + node.op + "): " + reason).str());
}

void NodeSite::require(bool condition, const Twine &reason) const {
  if (!condition)
    refuse(reason);
}

//===------------------------------------------------------------------------------------------===//
// Inputs and outputs
//===------------------------------------------------------------------------------------------===//

Value NodeSite::operand(size_t index) const {
  require(has(index), "it needs input " + Twine(index));
  return inputs[index];
}

Value NodeSite::any(size_t index) const {
  require(isTensor(operand(index)), "input " + Twine(index) + " must be a tensor");
  return inputs[index];
}

Value NodeSite::input(size_t index) const {
  require(!isEmpty(any(index)), "'" + node.inputs[index] + "' has no elements");
  return inputs[index];
}

Value NodeSite::floats(size_t index) const {
  require(elementOf(input(index)).isFloat(), "'" + node.inputs[index] + "' must hold floats");
  return inputs[index];
}

Value NodeSite::indices(size_t index) const {
  Type element = elementOf(input(index));
  require(element.isInteger() && !element.isInteger(1),
          "'" + node.inputs[index] + "' must hold integers");
  return inputs[index];
}

Value NodeSite::scalar(size_t index) const {
  require(typeOf(any(index)).getNumElements() == 1,
          "'" + node.inputs[index] + "' must have one element");
  return b.reshape(inputs[index], {});
}

/// A sequence is an op that holds its tensors, and is unused by the end.
Value NodeSite::makeSequence(ValueRange tensors) const {
  return UnrealizedConversionCastOp::create(b, b.getNoneType(), tensors).getResult(0);
}

ValueRange NodeSite::sequence(size_t index) const {
  require(has(index) && !isTensor(inputs[index]), "input " + Twine(index) + " must be a sequence");
  return inputs[index].getDefiningOp()->getOperands();
}

HostTensor NodeSite::known(Value tensor, const Twine &what) const {
  std::optional<HostTensor> elements = context.evaluate(tensor);
  if (!elements)
    refuse(
        what +
        " decides a shape, but comes from weights, large tensors or a loop; shapes must be fixed");
  return *elements;
}

HostTensor NodeSite::known(size_t index) const {
  Value tensor = any(index);
  return known(tensor, "'" + node.inputs[index] + "'");
}

Shape NodeSite::knownIntegers(size_t index) const {
  require(elementOf(any(index)).isInteger(), "'" + node.inputs[index] + "' must hold integers");
  HostTensor tensor = known(index);
  std::span<int64_t> values = reference::integers(tensor);
  return {values.begin(), values.end()};
}

int64_t NodeSite::knownInteger(size_t index) const {
  scalar(index);
  return knownIntegers(index).front();
}

double NodeSite::knownNumber(size_t index) const {
  scalar(index);
  return known(index).toDoubles().front();
}

void NodeSite::give(size_t output, Value value) {
  if (wants(output))
    outputs[output] = value;
}

//===------------------------------------------------------------------------------------------===//
// Attributes
//===------------------------------------------------------------------------------------------===//

const Attribute *NodeSite::lookUp(StringRef name) {
  asked.insert(name);
  auto found = node.attributes.find(std::string_view(name));
  return found == node.attributes.end() ? nullptr : &found->second;
}

int64_t NodeSite::integer(StringRef name, std::optional<int64_t> otherwise) {
  if (const auto *value = find<int64_t>(name))
    return *value;
  if (!otherwise)
    refuse("it needs the attribute '" + name + "'");
  return *otherwise;
}

double NodeSite::real(StringRef name, double otherwise) {
  const auto *value = find<double>(name);
  return value ? *value : otherwise;
}

Shape NodeSite::integers(StringRef name, const Shape &otherwise) {
  const auto *values = find<Shape>(name);
  return values ? *values : otherwise;
}

StringRef NodeSite::choice(StringRef name, ArrayRef<StringRef> choices) {
  const auto *word = find<std::string>(name);
  if (word && !llvm::is_contained(choices, *word))
    refuse("its " + name + " is '" + *word + "'; supported are " + llvm::join(choices, ", "));
  return word ? StringRef(*word) : choices.front();
}

Type NodeSite::elementType(StringRef name, std::optional<int64_t> otherwise) {
  int64_t dataType = integer(name, otherwise);
  std::optional<DType> dtype = toDType(dataType);
  if (!dtype)
    refuse("tensors of " + nameOfDataType(dataType) + " are not supported");
  return getElementType(*dtype, b.getContext());
}

const Graph &NodeSite::subgraph(StringRef name) {
  const auto *graph = find<std::shared_ptr<Graph>>(name);
  if (!graph)
    refuse("it needs the attribute '" + name + "'");
  return **graph;
}

void NodeSite::refuseUnreadAttributes() const {
  for (const auto &[name, value] : node.attributes)
    require(asked.contains(name), "its attribute '" + name + "' is not supported");
}

//===------------------------------------------------------------------------------------------===//
// Shapes
//===------------------------------------------------------------------------------------------===//

int64_t NodeSite::axis(int64_t given, size_t rank) const {
  auto count = static_cast<int64_t>(rank);
  require(given >= -count && given < count,
          "there is no axis " + Twine(given) + " among " + Twine(rank));
  return given < 0 ? given + count : given;
}

Shape NodeSite::axes(ArrayRef<int64_t> given, size_t rank) const {
  Shape dims;
  for (int64_t each : given) {
    require(!llvm::is_contained(dims, axis(each, rank)), "it names axis " + Twine(each) + " twice");
    dims.push_back(axis(each, rank));
  }
  return dims;
}

Shape NodeSite::checked(ArrayRef<int64_t> shape) const {
  if (!isWithinLimits(shape))
    refuse("it makes a tensor of shape " + formatShape(shape.take_front(kMaxRank + 1)) + ", but " +
           describeLimits());
  return shape.vec();
}

Shape NodeSite::commonShape(ArrayRef<int64_t> lhs, ArrayRef<int64_t> rhs) const {
  Shape common = (lhs.size() >= rhs.size() ? lhs : rhs).vec();
  for (auto [size, a, c] :
       llvm::zip(llvm::reverse(common), llvm::reverse(lhs), llvm::reverse(rhs))) {
    if (a != c && a != 1 && c != 1)
      refuse("the shapes " + formatShape(lhs) + " and " + formatShape(rhs) + " do not broadcast");
    size = a == 1 ? c : a;
  }
  return checked(common);
}

Value NodeSite::broadcast(Value tensor, ArrayRef<int64_t> shape) const {
  if (ArrayRef(commonShape(shapeOf(tensor), shape)) != shape)
    refuse("the shape " + formatShape(shapeOf(tensor)) + " does not broadcast to " +
           formatShape(shape));
  return b.broadcast(tensor, shape, dimRange(int64_t(shape.size() - rankOf(tensor)), shape.size()));
}

SmallVector<Value> NodeSite::broadcastInputs() const {
  Shape shape = shapeOf(any(0)).vec();
  for (size_t index = 1; index < inputs.size(); ++index)
    shape = commonShape(shape, shapeOf(any(index)));
  return llvm::map_to_vector(inputs, [&](Value tensor) { return broadcast(tensor, shape); });
}

} // namespace mw::onnx
