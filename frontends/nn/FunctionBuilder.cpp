#include "frontends/nn/FunctionBuilder.h"

#include "ir/Program.h"
#include "ir/State.h"

namespace mw {

static Location locationOf(std::string path, MLIRContext *context) {
  for (size_t braces = path.find("{}"); braces != std::string::npos; braces = path.find("{}"))
    path.replace(braces, 2, "*");
  return NameLoc::get(StringAttr::get(context, path));
}

FunctionBuilder::FunctionBuilder(ModuleOp module)
    : TensorBuilder(module.getLoc(), module.getContext()) {
  setInsertionPointToEnd(module.getBody());
  function = func::FuncOp::create(*this, "main", getFunctionType({}, {}));
  setInsertionPointToEnd(function.addEntryBlock());
  results = func::ReturnOp::create(*this);
  setInsertionPoint(results);
}

void FunctionBuilder::locate(StringRef path) { setLoc(locationOf(path.str(), getContext())); }

DictionaryAttr FunctionBuilder::describe(StringRef name, ArrayRef<std::string> axes) {
  NamedAttrList attributes;
  attributes.set(kNameAttr, getStringAttr(name));
  if (!axes.empty())
    attributes.set(kAxesAttr, AxesAttr::get(getContext(), axes));
  return attributes.getDictionary(getContext());
}

BlockArgument FunctionBuilder::addInput(const TensorSpec &spec, ArrayRef<std::string> axes) {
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
  unsigned index = spec.isWeight() ? function.getNumArguments() : firstWeight++;
  // This fails only for kinds of function whose types cannot be rebuilt.
  (void)function.insertArgument(index, type, attributes.getDictionary(getContext()),
                                locationOf(spec.name, getContext()));
  return function.getArgument(index);
}

void FunctionBuilder::addResult(Value value, StringRef name, ArrayRef<std::string> axes) {
  results.getOperandsMutable().append(value);
  if (!axes.empty())
    results->setLoc(value.getLoc());
  (void)function.insertResult(function.getNumResults(), value.getType(), describe(name, axes));
}

void FunctionBuilder::addUpdate(BlockArgument old, Value next) {
  addResult(next, function.getArgAttrOfType<StringAttr>(old.getArgNumber(), kNameAttr), {});
  function.setResultAttr(function.getNumResults() - 1, kUpdatesAttr,
                         getI64IntegerAttr(old.getArgNumber()));
}

} // namespace mw
