#include "frontends/stablehlo/EntryFunction.h"

#include "ir/Program.h"

namespace mw::stablehlo {

/// In the signature, an unsigned integer is the next wider signed one, if there is one.
static RankedTensorType signatureType(TensorBuilder &b, Value source) {
  if (isEmpty(source))
    refuseAt(b.getLoc(), "an argument or a result has no elements");
  RankedTensorType type = loweredType(source.getType());
  unsigned width = type.getElementTypeBitWidth();
  return isUnsigned(source) && width < 64 ? type.clone(b.getIntegerType(2 * width)) : type;
}

/// The attributes of an argument or a result: the dialect's own that it has in the source, its
/// sharding, and whether it is unsigned. `tensor` may gain a constraint.
static NamedAttrList describe(TensorBuilder &b, Shardings &shardings, Value source,
                              DictionaryAttr given, Value &tensor) {
  NamedAttrList attributes;
  for (NamedAttribute each : given ? given.getValue() : ArrayRef<NamedAttribute>())
    if (each.getName().getValue().starts_with("mw."))
      attributes.push_back(each);
  if (ShardingAttr sharding = shardings.declare(b, tensor, findSharding(given)))
    attributes.set(kShardingAttr, sharding);
  if (isUnsigned(source))
    attributes.set(kUnsignedAttr, b.getI64IntegerAttr(elementOf(source).getIntOrFloatBitWidth()));
  return attributes;
}

func::FuncOp importEntry(TensorBuilder &b, func::FuncOp entry, RegionImporter &importer) {
  Shardings &shardings = importer.getShardings();
  b.setLoc(findPlace(entry.getLoc(), b.getLoc()));
  auto types = llvm::map_to_vector(
      entry.getArguments(), [&](Value argument) -> Type { return signatureType(b, argument); });
  auto function = func::FuncOp::create(b, "main", b.getFunctionType(types, {}));
  b.setInsertionPointToEnd(function.addEntryBlock());

  Values arguments(function.getArguments());
  SmallVector<DictionaryAttr> dictionaries;
  for (auto [index, argument, source] : llvm::enumerate(arguments, entry.getArguments())) {
    NamedAttrList attributes =
        describe(b, shardings, source, entry.getArgAttrDict(index), argument);
    Type element = loweredType(source.getType()).getElementType();
    if (element != elementOf(argument))
      attributes.set(kRangeAttr,
                     b.getDenseI64ArrayAttr({0, int64_t{1} << element.getIntOrFloatBitWidth()}));
    dictionaries.push_back(attributes.getDictionary(b.getContext()));
    argument = b.convert(argument, element);
  }
  function.setAllArgAttrs(std::exchange(dictionaries, {}));

  Values results = importer.inlineRegion(entry.getBody(), arguments);
  Operation &terminator = entry.front().back();
  if (!llvm::equal(terminator.getOperandTypes(), entry.getResultTypes()))
    refuseAt(b.getLoc(), "@main does not return what it declares");
  b.setLoc(findPlace(terminator.getLoc(), b.getLoc()));
  for (auto [index, result, source] : llvm::enumerate(results, terminator.getOperands())) {
    if (RankedTensorType type = signatureType(b, source); type != result.getType())
      result = b.apply<arith::ExtUIOp>(type, result);
    dictionaries.push_back(describe(b, shardings, source, entry.getResultAttrDict(index), result)
                               .getDictionary(b.getContext()));
  }
  func::ReturnOp::create(b, results);
  function.setFunctionType(b.getFunctionType(types, ValueRange(results).getTypes()));
  function.setAllResultAttrs(dictionaries);
  return function;
}

} // namespace mw::stablehlo
