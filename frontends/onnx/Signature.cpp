#include "frontends/onnx/Signature.h"

#include "frontends/onnx/Folding.h"
#include "frontends/onnx/FusedProjections.h"
#include "frontends/onnx/InputShapes.h"
#include "ir/Program.h"
#include "support/Error.h"

#include "mlir/IR/Iterators.h"

namespace mw::onnx {

constexpr int64_t kMaxAbsorbedElements = 4096;

static RankedTensorType tensorType(Builder &b, const Shape &shape, DType dtype) {
  return RankedTensorType::get(shape, getElementType(dtype, b.getContext()));
}

Signature::Signature(TensorBuilder &b, const Graph &graph, const OnnxOptions &options)
    : b(b), graph(graph), options(options), program{ModuleOp::create(b.getLoc())} {
  b.setInsertionPointToEnd(program.module->getBody());
  function = func::FuncOp::create(b, "main", b.getFunctionType({}, {}));
  b.setInsertionPointToEnd(function.addEntryBlock());

  // An initializer with the name of an input is its default.
  std::vector<Input> inputs;
  for (const Input &input : graph.inputs)
    if (!graph.initializers.contains(input.name) ||
        (options.inputs && options.inputs->find(input.name)))
      inputs.push_back(input);
  for (auto [input, shape] : llvm::zip(inputs, fixInputShapes(inputs, options))) {
    RankedTensorType type = tensorType(b, shape, input.dtype);
    if (isEmpty(shape))
      program.absorbedInputs.push_back(input.name);
    Value value =
        isEmpty(shape) ? makeEmpty(b, shape, type.getElementType()) : addArgument(input.name, type);
    named.emplace_back(input.name, value);
    if (!options.dims.contains(input.name))
      continue;
    if (type.getNumElements() != 1)
      throw InputError("--dim: the input '" + input.name +
                       "' has more elements than one; name a dimension");
    absorb(cast<BlockArgument>(value));
  }
}

BlockArgument Signature::addArgument(const std::string &name, RankedTensorType type) {
  attributes.emplace_back().set(kNameAttr, b.getStringAttr(name));
  return function.front().addArgument(type, NameLoc::get(b.getStringAttr(name)));
}

std::string Signature::nameOf(BlockArgument argument) {
  return cast<StringAttr>(attributes[argument.getArgNumber()].get(kNameAttr)).str();
}

/// Whether the corners of a matrix are those of a causal mask, as a bias or as ones and zeros.
static bool looksLikeMask(const StoredTensor &tensor) {
  if (tensor.shape.size() < 2)
    return false;
  HostTensor all = tensor.read();
  auto at = [&](int64_t index) {
    double value = 0;
    convertElements(all.dtype, all.data.get() + index * byteWidth(all.dtype), DType::F64,
                    reinterpret_cast<std::byte *>(&value), 1);
    return value;
  };
  constexpr double kLowestHalf = -65504;
  double first = at(0), masked = at(tensor.shape.back() - 1), last = at(all.size() - 1);
  return first == last &&
         ((first == 0 && masked <= kLowestHalf) ||
          (first == 1 && masked == 0 && at(all.size() - tensor.shape.back()) == 1));
}

/// Numbers, shapes and masks stay in the program, where the passes can read them.
static bool isWeight(const StoredTensor &tensor) {
  int64_t elements = elementCount(tensor.shape);
  return elements > kMaxFoldedElements ||
         (elements > 1 && isFloat(tensor.dtype) && !looksLikeMask(tensor));
}

Value Signature::addInitializer(const std::string &name, const StoredTensor &tensor, bool inner) {
  RankedTensorType type = tensorType(b, tensor.shape, tensor.dtype);
  // Braces in a weight's name would stand for the index of a layer.
  if (inner || !isWeight(tensor) || name.find("{}") != std::string::npos) {
    // Its first use may be in a region, and its next outside.
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&function.front());
    return makeConstant(b, type, tensor.read());
  }
  program.weights.emplace(name, tensor);
  Value argument = addArgument(name, type);
  attributes.back().set(kWeightAttr, b.getDenseI64ArrayAttr(tensor.shape));
  return argument;
}

std::optional<HostTensor> Signature::absorb(BlockArgument argument) {
  if (argument.getOwner() != &function.front())
    return std::nullopt;
  if (absorbed.contains(argument))
    return absorbed.at(argument);
  int64_t elements = typeOf(argument).getNumElements();
  if (attributes[argument.getArgNumber()].get(kWeightAttr) || elements > kMaxAbsorbedElements)
    return std::nullopt;

  std::string name = nameOf(argument);
  DType dtype = getDType(argument.getType());
  if (auto flag = options.dims.find(name); flag != options.dims.end()) {
    if (options.inputs)
      throw InputError("--dim: the value of '" + name + "' is also in " +
                       options.inputs->path().string());
    std::array value{static_cast<double>(flag->second)};
    return absorbed[argument] = HostTensor::of(dtype, shapeOf(argument).vec(), value);
  }
  if (!options.inputs)
    throw InputError("the input '" + name + "' decides a shape; pass --inputs FILE" +
                     (elements == 1 ? ", or --dim " + name + "=N" : ""));
  const StoredTensor &given = options.inputs->at(name);
  if (isFloat(given.dtype) != isFloat(dtype))
    throw InputError(llvm::formatv("{0}: '{1}' holds {2}, but the model expects {3}",
                                   options.inputs->path().string(), name, toString(given.dtype),
                                   toString(dtype)));
  return absorbed[argument] = given.read().as(dtype);
}

/// The absorbed inputs, and the weights that nothing reads.
void Signature::dropUnneededArguments() {
  Block &body = function.front();
  llvm::BitVector dropped(body.getNumArguments());
  std::vector<NamedAttrList> kept;
  for (auto [index, argument] : llvm::enumerate(body.getArguments())) {
    if (absorbed.contains(argument)) {
      program.absorbedInputs.push_back(nameOf(argument));
      b.setInsertionPointToStart(&body);
      if (!argument.use_empty())
        argument.replaceAllUsesWith(makeConstant(b, typeOf(argument), absorbed.at(argument)));
    }
    if (absorbed.contains(argument) || (argument.use_empty() && attributes[index].get(kWeightAttr)))
      dropped.set(index);
    else
      kept.push_back(attributes[index]);
  }
  body.eraseArguments(dropped);
  attributes = std::move(kept);
}

static void eraseUnusedOps(func::FuncOp function) {
  function->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() > 0 && op->use_empty())
      op->erase();
  });
}

OnnxProgram Signature::finish(ArrayRef<Value> outputs) && {
  SmallVector<Value> results;
  SmallVector<DictionaryAttr> names;
  for (auto [name, value] : llvm::zip(graph.outputs, outputs)) {
    if (!isa<RankedTensorType>(value.getType()))
      throw InputError("the output '" + name + "' is a sequence, and not a tensor");
    if (isEmpty(value)) {
      program.emptyOutputs.push_back({name, getDType(value.getType()), shapeOf(value).vec()});
      continue;
    }
    results.push_back(value);
    names.push_back(b.getDictionaryAttr(b.getNamedAttr(kNameAttr, b.getStringAttr(name))));
  }
  // A program needs a result. This one is the number of elements that the outputs have.
  if (results.empty()) {
    results.push_back(b.scalarTensor(b.getI64Type(), 0));
    names.push_back(b.getDictionaryAttr(b.getNamedAttr(kNameAttr, b.getStringAttr("elements"))));
  }
  func::ReturnOp::create(b, results);
  Block &body = function.front();
  eraseUnusedOps(function);
  dropUnneededArguments();
  splitFusedProjections(body, [&](BlockArgument argument) {
    return attributes[argument.getArgNumber()].get(kWeightAttr) != nullptr;
  });
  eraseUnusedOps(function);

  function.setType(b.getFunctionType(body.getArgumentTypes(), body.back().getOperandTypes()));
  function.setAllArgAttrs(llvm::map_to_vector(
      attributes, [&](const NamedAttrList &list) { return list.getDictionary(b.getContext()); }));
  function.setAllResultAttrs(names);
  return std::move(program);
}

} // namespace mw::onnx
