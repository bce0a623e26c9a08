// One node, as the translation of its op sees it.
#pragma once

#include "frontends/onnx/Folding.h"
#include "runtime/onnx/Graph.h"

#include "llvm/ADT/StringSet.h"

namespace mw::onnx {

/// What the translation of a node needs of the import as a whole.
struct NodeContext {
  /// Gives the elements of a tensor that decides a shape, and builds the inputs that it needs into
  /// the program.
  function_ref<std::optional<HostTensor>(Value)> evaluate;
  /// Translates a graph of an attribute at the builder's insertion point, and gives its outputs.
  function_ref<SmallVector<Value>(const Graph &, ValueRange)> inlineGraph;
};

/// Each accessor checks what it gives, and refuses the node by name if that is missing or wrong.
class NodeSite {
public:
  NodeSite(TensorBuilder &b, const Node &node, int64_t opset, ArrayRef<Value> inputs,
           NodeContext context)
      : b(b), opset(opset), context(context), outputs(node.outputs.size()), node(node),
        inputs(inputs) {}

  /// Throws an InputError.
  [[noreturn]] void refuse(const Twine &reason) const;
  void require(bool condition, const Twine &reason) const;

  size_t inputCount() const { return inputs.size(); }
  bool has(size_t index) const { return index < inputs.size() && inputs[index]; }
  /// A tensor or a sequence.
  Value operand(size_t index) const;
  /// A tensor, which may be empty.
  Value any(size_t index) const;
  /// These three have elements.
  Value input(size_t index) const;
  Value floats(size_t index) const;
  Value indices(size_t index) const;
  /// Of rank 0, from a tensor with one element.
  Value scalar(size_t index) const;
  ValueRange sequence(size_t index) const;

  /// The values of an input, which thereby become part of the program.
  Shape knownIntegers(size_t index) const;
  int64_t knownInteger(size_t index) const;
  double knownNumber(size_t index) const;
  /// The same for any tensor, which a message calls `what`.
  HostTensor known(Value tensor, const Twine &what) const;

  /// Null if the node lacks the attribute.
  template <typename T>
  const T *find(StringRef name) {
    const Attribute *attribute = lookUp(name);
    require(!attribute || std::holds_alternative<T>(*attribute),
            "its attribute '" + name + "' is of the wrong kind");
    return std::get_if<T>(attribute);
  }
  /// Without a default, the attribute must be there.
  int64_t integer(StringRef name, std::optional<int64_t> otherwise = std::nullopt);
  bool flag(StringRef name, bool otherwise = false) { return integer(name, otherwise) != 0; }
  double real(StringRef name, double otherwise);
  Shape integers(StringRef name, const Shape &otherwise);
  /// One of `choices`, of which the first is the default.
  StringRef choice(StringRef name, ArrayRef<StringRef> choices);
  Type elementType(StringRef name, std::optional<int64_t> otherwise = std::nullopt);
  const Graph &subgraph(StringRef name);
  /// For an attribute that has no bearing on the supported types.
  void ignore(StringRef name) { lookUp(name); }
  /// An attribute that nothing has asked for would change the op's meaning unnoticed.
  void refuseUnreadAttributes() const;

  /// Resolves an axis that may count from the end.
  int64_t axis(int64_t given, size_t rank) const;
  /// Distinct ones, in the given order.
  Shape axes(ArrayRef<int64_t> given, size_t rank) const;
  /// The same shape, if it is within the limits.
  Shape checked(ArrayRef<int64_t> shape) const;

  /// NumPy's broadcasting.
  Shape commonShape(ArrayRef<int64_t> lhs, ArrayRef<int64_t> rhs) const;
  Value broadcast(Value tensor, ArrayRef<int64_t> shape) const;
  /// All inputs, in their common shape.
  SmallVector<Value> broadcastInputs() const;

  bool wants(size_t output) const {
    return output < outputs.size() && !node.outputs[output].empty();
  }
  void give(size_t output, Value value);
  Value makeSequence(ValueRange tensors) const;

  TensorBuilder &b;
  int64_t opset;
  NodeContext context;
  SmallVector<Value> outputs;

private:
  const Attribute *lookUp(StringRef name);
  HostTensor known(size_t index) const;

  const Node &node;
  ArrayRef<Value> inputs;
  llvm::StringSet<> asked;
};

inline bool isTensor(Value value) { return isa<RankedTensorType>(value.getType()); }

/// The dimensions from `first` up to but not including `end`.
inline Shape dimRange(int64_t first, size_t end) {
  Shape dims(end - first);
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

} // namespace mw::onnx
