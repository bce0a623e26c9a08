#include "frontends/stablehlo/syntax/Attributes.h"

namespace mw::stablehlo {

using Delimiter = AsmParser::Delimiter;

/// `"x"`, or the part of it `"x":(1)2`.
static ParseResult parseAxis(AsmParser &parser, NamedSplit &split) {
  if (parser.parseString(&split.axis))
    return failure();
  if (failed(parser.parseOptionalColon()))
    return success();
  if (parser.parseLParen() || parser.parseInteger(split.major) || parser.parseRParen() ||
      parser.parseInteger(split.size))
    return failure();
  auto isSize = [](int64_t size) { return size > 0 && size <= Mesh::kMaxDevices; };
  if (!isSize(split.major) || !isSize(split.size))
    return parser.emitError(parser.getCurrentLocation(), "no axis has a part of these sizes");
  return success();
}

/// `{"x", "y", ?}`.
static ParseResult parseAxes(AsmParser &parser, std::vector<NamedSplit> &splits, bool &open) {
  return parser.parseCommaSeparatedList(Delimiter::Braces, [&]() -> ParseResult {
    if (failed(parser.parseOptionalQuestion()))
      return parseAxis(parser, splits.emplace_back());
    open = true;
    return success();
  });
}

/// The rest of a sharding after its mesh.
static ParseResult parseSharding(AsmParser &parser, Attribute mesh, Attribute &value) {
  Builder &builder = parser.getBuilder();
  NamedAttrList fields;
  NamedSharding sharding;
  SmallVector<int64_t> openDims;
  auto parseDim = [&]() -> ParseResult {
    bool open = false;
    if (parseAxes(parser, sharding.dims.emplace_back(), open))
      return failure();
    if (open)
      openDims.push_back(std::ssize(sharding.dims) - 1);
    if (StringRef priority; succeeded(parser.parseOptionalKeyword(&priority)) && priority != "p0")
      fields.set("priority", builder.getStringAttr(priority));
    return success();
  };
  if (parser.parseComma() || parser.parseCommaSeparatedList(Delimiter::Square, parseDim))
    return failure();
  while (succeeded(parser.parseOptionalComma())) {
    StringRef role, combiner;
    NamedSharding axes;
    bool open = false;
    if (parser.parseOptionalKeyword(&role, {"replicated", "unreduced"}))
      return parser.emitError(parser.getCurrentLocation(), "expected 'replicated' or 'unreduced'");
    if (parser.parseEqual())
      return failure();
    (void)parser.parseOptionalKeyword(&combiner);
    if (parseAxes(parser, axes.partial, open))
      return failure();
    fields.set(role, ShardingAttr::get(parser.getContext(), axes));
  }
  fields.set("mesh", mesh);
  fields.set("dims", ShardingAttr::get(parser.getContext(), sharding));
  fields.set("open", builder.getDenseI64ArrayAttr(openDims));
  value = fields.getDictionary(parser.getContext());
  return parser.parseGreater();
}

/// The fields of a dictionary, up to its closing bracket.
static ParseResult parseFields(AsmParser &parser, Attribute &value) {
  NamedAttrList fields;
  auto parseField = [&]() -> ParseResult {
    StringRef word;
    Attribute field;
    bool hasWord = succeeded(parser.parseOptionalKeyword(&word));
    bool hasKey = hasWord && succeeded(parser.parseOptionalEqual());
    if (hasWord && !hasKey)
      field = parser.getBuilder().getStringAttr(word);
    else if (parseValue(parser, field))
      return failure();
    fields.set(hasKey ? word.str() : std::to_string(fields.getAttrs().size()), field);
    return success();
  };
  if (parser.parseCommaSeparatedList(parseField))
    return failure();
  value = fields.getDictionary(parser.getContext());
  return success();
}

/// What follows a `<`.
static ParseResult parseAngled(AsmParser &parser, Attribute &value) {
  if (succeeded(parser.parseOptionalGreater()))
    return success();
  if (StringAttr mesh; succeeded(parser.parseOptionalSymbolName(mesh)))
    return parseSharding(parser, mesh, value);
  if (Attribute mesh; succeeded(parser.parseOptionalKeyword("mesh")))
    return failure(parseValue(parser, mesh) || parseSharding(parser, mesh, value));
  return failure(parseFields(parser, value) || parser.parseGreater());
}

/// Nothing if no `[` follows. An item `"x"=4`, as in a mesh, is a list of the two.
static OptionalParseResult parseOptionalList(AsmParser &parser, Attribute &value) {
  if (failed(parser.parseOptionalLSquare()))
    return std::nullopt;
  SmallVector<Attribute> items;
  auto parseItem = [&]() -> ParseResult {
    Attribute item, size;
    if (parseValue(parser, item) ||
        (succeeded(parser.parseOptionalEqual()) && parseValue(parser, size)))
      return failure();
    items.push_back(size ? parser.getBuilder().getArrayAttr({item, size}) : item);
    return success();
  };
  if (failed(parser.parseOptionalRSquare()) &&
      (parser.parseCommaSeparatedList(parseItem) || parser.parseRSquare()))
    return failure();
  value = parser.getBuilder().getArrayAttr(items);
  return success();
}

OptionalParseResult parseOptionalValue(AsmParser &parser, Attribute &value) {
  Builder &builder = parser.getBuilder();
  value = builder.getDictionaryAttr({});
  if (succeeded(parser.parseOptionalLess()))
    return parseAngled(parser, value);
  if (OptionalParseResult list = parseOptionalList(parser, value); list.has_value())
    return list;
  // MLIR's own parser would take the op's type for that of a number or a string.
  int64_t number = 0;
  if (OptionalParseResult integer = parser.parseOptionalInteger(number); integer.has_value()) {
    value = builder.getI64IntegerAttr(number);
    return integer;
  }
  if (std::string text; succeeded(parser.parseOptionalKeywordOrString(&text))) {
    value = builder.getStringAttr(text);
    return success();
  }
  if (StringAttr symbol; succeeded(parser.parseOptionalSymbolName(symbol))) {
    value = symbol;
    return success();
  }
  return std::nullopt;
}

ParseResult parseValue(AsmParser &parser, Attribute &value) {
  if (OptionalParseResult parsed = parseOptionalValue(parser, value); parsed.has_value())
    return *parsed;
  if (failed(parser.parseOptionalLBrace()))
    return parser.parseAttribute(value);
  return failure(failed(parser.parseOptionalRBrace()) &&
                 (parseFields(parser, value) || parser.parseRBrace()));
}

/// Where `first`, `second`, 0, 1, ... stand in a list. One that is missing is beyond its end.
static ParseResult parseOrder(AsmParser &parser, StringRef first, StringRef second,
                              Attribute &order) {
  Attribute value;
  if (parseValue(parser, value))
    return failure();
  auto labels = dyn_cast<ArrayAttr>(value);
  if (!labels)
    return parser.emitError(parser.getCurrentLocation(), "expected a list such as [b, 0, f]");
  Builder &builder = parser.getBuilder();
  SmallVector<Attribute> wanted{builder.getStringAttr(first), builder.getStringAttr(second)};
  while (wanted.size() < labels.size())
    wanted.push_back(builder.getI64IntegerAttr(std::ssize(wanted) - 2));
  order = builder.getDenseI64ArrayAttr(llvm::map_to_vector(wanted, [&](Attribute label) -> int64_t {
    return llvm::find(labels, label) - labels.begin();
  }));
  return success();
}

ParseResult parseConvolutionOrders(AsmParser &parser, Attribute &value) {
  Attribute input, kernel, output;
  if (parseOrder(parser, "b", "f", input) || parser.parseKeyword("x") ||
      parseOrder(parser, "o", "i", kernel) || parser.parseArrow() ||
      parseOrder(parser, "b", "f", output))
    return failure();
  value = parser.getBuilder().getDictionaryAttr(
      {{"input_order", input}, {"kernel_order", kernel}, {"output_order", output}});
  return success();
}

Attribute parseDialectAttribute(AsmParser &parser) {
  StringRef kind;
  Attribute value;
  if (parser.parseKeyword(&kind))
    return {};
  // Its contents are not needed, and MLIR skips what is left of an attribute.
  if (kind == "op_sharding_rule")
    return parser.getBuilder().getDictionaryAttr({});
  bool fails = kind == "conv" ? parser.parseLess() || parseConvolutionOrders(parser, value) ||
                                    parser.parseGreater()
                              : failed(parseValue(parser, value));
  return fails ? Attribute() : value;
}

Attribute findAttribute(Operation *op, StringRef name) {
  for (Attribute all : {op->getPropertiesAsAttribute(), Attribute(op->getRawDictionaryAttrs())}) {
    auto attributes = dyn_cast_if_present<DictionaryAttr>(all);
    if (!attributes)
      continue;
    if (Attribute own = attributes.get(name))
      return own;
    for (NamedAttribute each : attributes)
      if (auto fields = dyn_cast<DictionaryAttr>(each.getValue()); fields && fields.contains(name))
        return fields.get(name);
  }
  return {};
}

StringRef findWord(Operation *op, StringRef name) {
  auto text = dyn_cast_if_present<StringAttr>(findAttribute(op, name));
  return text ? text.getValue() : "";
}

SmallVector<DictionaryAttr> collectAttributes(Operation *op) {
  SmallVector<DictionaryAttr> dictionaries{op->getAttrDictionary()};
  if (auto properties = dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()))
    dictionaries.push_back(properties);
  if (auto function = dyn_cast<func::FuncOp>(op)) {
    function.getAllArgAttrs(dictionaries);
    function.getAllResultAttrs(dictionaries);
  }
  return dictionaries;
}

} // namespace mw::stablehlo
