#include "frontends/nn/ModelBuilder.h"

#include "ir/Program.h"
#include "ir/Role.h"
#include "runtime/tensors/Checkpoint.h"
#include "runtime/tensors/WeightName.h"

namespace mw {

ModelBuilder::ModelBuilder(ModuleOp module, const ModelSizes &sizes, DType dtype)
    : FunctionBuilder(module), sizes(sizes), dtype(dtype) {}

std::string ModelBuilder::pathOf(StringRef name) const {
  return path + (path.empty() || name.empty() ? "" : ".") + name.str();
}

ModelBuilder::Scope ModelBuilder::enter(StringRef name) {
  locate(pathOf(name));
  return {path, pathOf(name)};
}

/// Adds an argument with a leading dimension for each loop.
BlockArgument ModelBuilder::addStacked(TensorSpec spec, std::vector<std::string> axes) {
  for (const LayerLoop &loop : llvm::reverse(loops)) {
    spec.shape.insert(spec.shape.begin(), loop.layers.count);
    axes.insert(axes.begin(), "");
  }
  return addInput(spec, axes);
}

Value ModelBuilder::parameter(const TensorSpec &spec, ArrayRef<std::string> axes, Use use) {
  Value &known = weights[spec.name];
  if (known)
    return known;
  BlockArgument all = addStacked(spec, axes.vec());
  if (use == Use::Buffer || (use == Use::Weight && adapter))
    declareRole(all, Role::Frozen);
  if (use == Use::Buffer)
    entry().setArgAttr(all.getArgNumber(), kBufferAttr, getUnitAttr());
  return known = sliceForLayer(all);
}

Value ModelBuilder::weight(StringRef name, const Shape &shape, const Shape &storedShape,
                           ArrayRef<std::string> axes) {
  return parameter({pathOf(name), dtype, shape, storedShape}, axes);
}

Value ModelBuilder::weight(StringRef name, ArrayRef<StringRef> stored) {
  Shape storedShape;
  for (StringRef letters : stored)
    storedShape.push_back(elementCount(sizes.shapeOf(letters)));
  std::string letters = llvm::join(stored, "");
  return weight(name, sizes.shapeOf(letters), storedShape, sizes.axesOf(letters));
}

Value ModelBuilder::unnamedWeight(StringRef name, StringRef letters) {
  Shape shape = sizes.shapeOf(letters);
  return weight(name, shape, {elementCount(shape)}, std::vector<std::string>(shape.size()));
}

Value ModelBuilder::buffer(StringRef name, StringRef letters) {
  Shape shape = sizes.shapeOf(letters);
  return parameter({pathOf(name), getDType(wideType()), shape, shape},
                   std::vector<std::string>(shape.size()), Use::Buffer);
}

std::optional<LowRank> ModelBuilder::updateOf(std::string matrix, MatrixKind kind) const {
  if (!adapter)
    return std::nullopt;
  for (const auto &[stored, usual] : renamedModules)
    if (size_t place = matrix.find(stored); place != std::string::npos)
      matrix.replace(place, stored.size(), usual);
  std::string index = layerIndex();
  size_t layer = loops.empty() ? std::string::npos : matrix.find(index);
  if (layer == std::string::npos)
    return adapter->updateOf(matrix, kind);
  std::optional<LowRank> update =
      adapter->updateOf(matrix.replace(layer, index.size(), "{}"), kind);
  if (update)
    update->module.replace(update->module.find("{}"), 2, index);
  return update;
}

void ModelBuilder::recordMerged(const TensorSpec &spec, Value value) {
  if (merged.try_emplace(spec.name, *spec.storedShape).second)
    record(spec.name, value);
}

void ModelBuilder::addMerged() {
  for (const LayerOutput &output : outputs) {
    if (!merged.contains(output.key))
      continue;
    addResult(output.value, output.key, {});
    entry().setResultAttr(entry().getNumResults() - 1, kWeightAttr,
                          getDenseI64ArrayAttr(merged.at(output.key)));
  }
}

bool ModelBuilder::isStored(StringRef name) const {
  WeightName whole(pathOf(name));
  return checkpoint && checkpoint->resolve(whole.tensorAt(Shape(whole.stackRank())));
}

BlockArgument ModelBuilder::addState(TensorSpec spec, std::vector<std::string> axes) {
  // The state of a stack's only loop needs no index to tell it from another's.
  if (!loops.empty() && layerIndex() != "{}")
    spec.name += "." + layerIndex();
  return addStacked(std::move(spec), std::move(axes));
}

Value ModelBuilder::sliceForLayer(Value stack) {
  for (LayerLoop &loop : loops) {
    loop.scan.getSlicedMutable().append(stack);
    stack = loop.scan.getBody()->addArgument(ScanOp::sliceType(stack.getType()), stack.getLoc());
  }
  return stack;
}

void ModelBuilder::update(BlockArgument state, Value next) {
  currentOutputs().push_back({next, state, ""});
}

void ModelBuilder::addUpdates() {
  for (const LayerOutput &output : outputs)
    if (output.state)
      addUpdate(output.state, output.value);
}

void ModelBuilder::record(StringRef key, Value vector) {
  currentOutputs().push_back({vector, nullptr, key.str()});
}

Value ModelBuilder::recorded(StringRef key) {
  SmallVector<Value> parts;
  for (const LayerOutput &output : outputs)
    if (ArrayRef<int64_t> shape = shapeOf(output.value); output.key == key)
      parts.push_back(reshape(output.value, {elementCount(shape.drop_back()), shape.back()}));
  return parts.empty() ? Value() : join(parts, 0);
}

Value ModelBuilder::repeat(LayerRange layers, Value x, function_ref<Value(Value)> body) {
  loops.push_back({layers, nullptr});
  locate(pathOf(layerIndex()));
  ScanOp scan = loops.back().scan =
      ScanOp::create(*this, layers.count, x, ValueRange(), TypeRange());
  setInsertionPointToEnd(scan.getBody());
  Value next = body(scan.getCarries().front());
  YieldOp::create(*this, next);

  std::vector<LayerOutput> inner = loops.pop_back_val().outputs;
  if (!inner.empty())
    scan = scan.withStacked(
        llvm::map_to_vector(inner, [](const LayerOutput &output) { return output.value; }));
  for (auto [output, stack] : llvm::zip(inner, scan.getStacks()))
    currentOutputs().push_back({stack, output.state, output.key});
  setInsertionPointAfter(scan);
  return scan.getResult(0);
}

std::string ModelBuilder::layerIndex() const {
  int64_t first = 0;
  Shape strides;
  for (const LayerLoop &loop : loops) {
    first += loop.layers.first;
    strides.push_back(loop.layers.stride);
  }
  return WeightName::spellIndex(first, strides);
}

Value ModelBuilder::layerNumber() {
  auto ranges = llvm::map_to_vector(loops, [](const LayerLoop &loop) { return loop.layers; });
  auto shape = llvm::map_to_vector(ranges, [](LayerRange layers) { return layers.count; });
  Value numbers;
  outsideLayers([&] {
    for (auto [dim, layers] : llvm::enumerate(ranges)) {
      Value term = add(mul(iota(shape, dim), static_cast<double>(layers.stride)),
                       static_cast<double>(layers.first));
      numbers = numbers ? add(numbers, term) : term;
    }
  });
  return sliceForLayer(numbers);
}

void ModelBuilder::outsideLayers(function_ref<void()> build) {
  InsertionGuard guard(*this);
  Location location = getLoc();
  if (!loops.empty())
    setInsertionPoint(loops.front().scan);
  llvm::SaveAndRestore<SmallVector<LayerLoop, 2>> none(loops, {});
  build();
  setLoc(location);
}

SmallVector<Value> ModelBuilder::once(const void *key, function_ref<SmallVector<Value>()> build) {
  if (!shared.contains(key))
    outsideLayers([&] { shared.try_emplace(key, build()); });
  return shared.lookup(key);
}

Value ModelBuilder::spread(Value value, ArrayRef<int64_t> shape) {
  auto rank = std::ssize(shape);
  return broadcast(value, shape, llvm::to_vector(llvm::seq(rank - typeOf(value).getRank(), rank)));
}

} // namespace mw
