#include "passes/propagate/Annotation.h"

namespace mw {

constexpr llvm::StringLiteral kFoundAttr = "mw.found";

std::string Annotation::label(size_t dim) const {
  return names[dim].empty() ? "dimension " + std::to_string(dim) : names[dim];
}

/// The tensors among an op's results, and then among its regions' arguments.
static SmallVector<Value> definedTensors(Operation *op) {
  SmallVector<Value> values(op->getResults());
  for (Region &region : op->getRegions())
    llvm::append_range(values, region.getArguments());
  llvm::erase_if(values, [](Value value) { return !isa<RankedTensorType>(value.getType()); });
  return values;
}

static Attribute encode(Builder &builder, const Annotation &annotation, const Mesh &mesh) {
  MLIRContext *context = builder.getContext();
  SmallVector<StringRef> texts;
  SmallVector<int64_t> ranks;
  for (const Cause &cause : annotation.causes) {
    texts.push_back(cause.text);
    ranks.push_back(cause.rank);
  }
  NamedAttrList fields;
  fields.set("axes", AxesAttr::get(context, ArrayRef(annotation.names)));
  fields.set("sharding", ShardingAttr::get(context, annotation.sharding, mesh));
  fields.set("causes", builder.getStrArrayAttr(texts));
  fields.set("ranks", builder.getDenseI64ArrayAttr(ranks));
  if (annotation.outright)
    fields.set("outright", builder.getUnitAttr());
  return fields.getDictionary(context);
}

static Annotation decode(DictionaryAttr fields, const Mesh &mesh) {
  Annotation annotation;
  annotation.names = fields.getAs<AxesAttr>("axes").strings();
  annotation.sharding = fields.getAs<ShardingAttr>("sharding").on(mesh);
  for (auto [rank, text] :
       llvm::zip(fields.getAs<DenseI64ArrayAttr>("ranks").asArrayRef(),
                 fields.getAs<ArrayAttr>("causes").getAsValueRange<StringAttr>()))
    annotation.causes.push_back({rank, text.str()});
  annotation.outright = fields.contains("outright");
  return annotation;
}

void writeAnnotations(func::FuncOp function, const Annotations &annotations, const Mesh &mesh) {
  Builder builder(function);
  function.walk([&](Operation *op) {
    SmallVector<Attribute> found;
    for (Value value : definedTensors(op))
      found.push_back(encode(builder, annotations.at(value), mesh));
    if (!found.empty())
      op->setAttr(kFoundAttr, builder.getArrayAttr(found));
  });
}

FailureOr<Annotations> takeAnnotations(func::FuncOp function, const Mesh &mesh) {
  Annotations annotations;
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    SmallVector<Value> values = definedTensors(op);
    if (values.empty())
      return WalkResult::advance();
    auto found = dyn_cast_if_present<ArrayAttr>(op->removeAttr(kFoundAttr));
    if (!found || found.size() != values.size())
      return op->emitOpError("has no sharding; run -mw-propagate first");
    for (auto [value, fields] : llvm::zip(values, found.getAsRange<DictionaryAttr>()))
      annotations[value] = decode(fields, mesh);
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  return annotations;
}

} // namespace mw
