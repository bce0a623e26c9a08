// Keeps a function's signature, and its scan's operands, in step with the graph.
#include "frontends/huggingface/ModelBuilder.h"

#include "ir/Program.h"
#include "ir/State.h"

namespace mw {

/// `path` with `layer` in place of its "{}", if it has one.
static std::string forLayer(StringRef path, StringRef layer) {
  auto [before, after] = path.split("{}");
  return before == path ? path.str() : (before + layer + after).str();
}

static Location locationOf(StringRef path, MLIRContext *context) {
  return NameLoc::get(StringAttr::get(context, forLayer(path, "*")));
}

ModelBuilder::ModelBuilder(ModuleOp module, const Checkpoint *checkpoint)
    : TensorBuilder(module.getLoc(), module.getContext()), checkpoint(checkpoint) {
  setInsertionPointToEnd(module.getBody());
  function = func::FuncOp::create(*this, "main", getFunctionType({}, {}));
  setInsertionPointToEnd(function.addEntryBlock());
  results = func::ReturnOp::create(*this);
  setInsertionPoint(results);
}

void ModelBuilder::enter(StringRef path) { setLoc(locationOf(path, getContext())); }

DictionaryAttr ModelBuilder::describe(StringRef name, ArrayRef<std::string> axes) {
  NamedAttrList attributes;
  attributes.set(kNameAttr, getStringAttr(name));
  if (!axes.empty())
    attributes.set(kAxesAttr, AxesAttr::get(getContext(), axes));
  return attributes.getDictionary(getContext());
}

Value ModelBuilder::addInput(const TensorSpec &spec, ArrayRef<std::string> axes) {
  NamedAttrList attributes = describe(spec.name, axes);
  if (spec.storedShape)
    attributes.set(kWeightAttr, getDenseI64ArrayAttr(*spec.storedShape));
  if (spec.range) {
    Shape bounds{spec.range->low, spec.range->high};
    if (spec.range->except)
      bounds.push_back(*spec.range->except);
    attributes.set(kRangeAttr, getDenseI64ArrayAttr(bounds));
  }
  auto type = RankedTensorType::get(spec.shape, getElementType(spec.dtype, getContext()));
  unsigned index = function.getNumArguments();
  // This fails only for kinds of function whose types cannot be rebuilt.
  (void)function.insertArgument(index, type, attributes.getDictionary(getContext()),
                                locationOf(spec.name, getContext()));
  return function.getArgument(index);
}

std::string ModelBuilder::nameInCheckpoint(const std::string &weight) const {
  std::string first = forLayer(weight, "0");
  std::optional<std::string> stored = checkpoint ? checkpoint->resolve(first) : std::nullopt;
  if (!stored)
    return weight;
  // The two differ only by a prefix.
  if (stored->size() < first.size())
    return weight.substr(first.size() - stored->size());
  return stored->substr(0, stored->size() - first.size()) + weight;
}

Value ModelBuilder::addWeight(TensorSpec spec, std::vector<std::string> axes) {
  spec.name = nameInCheckpoint(spec.name);
  if (!scan)
    return addInput(spec, axes);
  spec.shape.insert(spec.shape.begin(), static_cast<int64_t>(scan.getTurns()));
  axes.insert(axes.begin(), "");
  return sliceForLayer(addInput(spec, axes));
}

void ModelBuilder::addResult(Value value, StringRef name, ArrayRef<std::string> axes) {
  results.getOperandsMutable().append(value);
  if (!axes.empty())
    results->setLoc(value.getLoc());
  (void)function.insertResult(function.getNumResults(), value.getType(), describe(name, axes));
}

void ModelBuilder::addUpdate(BlockArgument old, Value next) {
  addResult(next, function.getArgAttrOfType<StringAttr>(old.getArgNumber(), kNameAttr), {});
  function.setResultAttr(function.getNumResults() - 1, kUpdatesAttr,
                         getI64IntegerAttr(old.getArgNumber()));
}

Value ModelBuilder::forEachLayer(int64_t count, Value first, function_ref<Value(Value)> layer) {
  InsertionGuard guard(*this);
  scan = ScanOp::create(*this, count, first, ValueRange(), TypeRange());
  setInsertionPointToEnd(scan.getBody());
  Value next = layer(scan.getCarries().front());
  YieldOp::create(*this, next);
  return std::exchange(scan, nullptr).getResult(0);
}

Value ModelBuilder::sliceForLayer(Value stack) {
  scan.getSlicedMutable().append(stack);
  return scan.getBody()->addArgument(ScanOp::sliceType(stack.getType()), stack.getLoc());
}

} // namespace mw
