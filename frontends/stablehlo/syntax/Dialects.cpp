// Teaches MLIR's parser the pretty form of StableHLO, CHLO and Shardy. The ops stay unregistered,
// and come out as if they had been written in generic form.
#include "frontends/stablehlo/Import.h"
#include "frontends/stablehlo/syntax/Attributes.h"

namespace mw::stablehlo {

using Operands = SmallVector<OpAsmParser::UnresolvedOperand>;
using RegionArguments = SmallVector<OpAsmParser::Argument>;

/// The generic name of an attribute. In pretty form, one without a key is named by its position,
/// and the second of `key = [0] x [1]` is "key x".
static StringRef genericName(StringRef op, StringRef key) {
  static constexpr std::array<StringRef, 3> kNames[] = {
      {"broadcast_in_dim", "dims", "broadcast_dimensions"},
      {"compare", "0", "comparison_direction"},
      {"compare", "1", "compare_type"},
      {"composite", "0", "name"},
      {"concatenate", "dim", "dimension"},
      {"custom_call", "0", "call_target_name"},
      {"dot_general", "batching_dims", "lhs_batching_dimensions"},
      {"dot_general", "batching_dims x", "rhs_batching_dimensions"},
      {"dot_general", "contracting_dims", "lhs_contracting_dimensions"},
      {"dot_general", "contracting_dims x", "rhs_contracting_dimensions"},
      {"dynamic_slice", "sizes", "slice_sizes"},
      {"get_dimension_size", "dim", "dimension"},
      {"iota", "dim", "iota_dimension"},
      {"pad", "low", "edge_padding_low"},
      {"pad", "high", "edge_padding_high"},
      {"pad", "interior", "interior_padding"},
      {"reshard", "0", "sharding"},
      {"reverse", "dims", "dimensions"},
      {"sharding_constraint", "0", "sharding"},
      {"transpose", "dims", "permutation"},
      {"convolution", "stride", "window_strides"},
      {"convolution", "pad", "padding"},
      {"convolution", "lhs_dilate", "lhs_dilation"},
      {"convolution", "rhs_dilate", "rhs_dilation"},
      {"convolution", "reverse", "window_reversal"}};
  for (auto [owner, pretty, generic] : kNames)
    if (owner == op && pretty == key)
      return generic;
  return key;
}

static void setAttribute(OperationState &state, StringRef key, Attribute value) {
  state.attributes.set(genericName(state.name.stripDialect(), key), value);
}

/// `: (a, b) -> c`, `: a, b -> c`, or a list whose last type also stands for all that follow.
static ParseResult parseSignature(OpAsmParser &parser, OperationState &state,
                                  const Operands &operands) {
  SmallVector<Type> types;
  if (parser.parseOptionalAttrDict(state.attributes) || parser.parseColonTypeList(types) ||
      parser.parseOptionalArrowTypeList(state.types))
    return failure();
  if (auto function = dyn_cast<FunctionType>(types.front())) {
    state.addTypes(function.getResults());
    types.assign(function.getInputs().begin(), function.getInputs().end());
  } else {
    if (state.types.empty())
      state.addTypes(ArrayRef(types).take_back(parser.getNumResults()));
    types.resize(operands.size(), Type(types.back()));
  }
  return parser.resolveOperands(operands, types, parser.getNameLoc(), state.operands);
}

/// What follows `key =`.
static ParseResult parseKeyed(OpAsmParser &parser, OperationState &state, StringRef key) {
  Attribute value;
  if (key == "dim_numbers" ? parseConvolutionOrders(parser, value) : parseValue(parser, value))
    return failure();
  if (auto fields = dyn_cast<DictionaryAttr>(value); fields && key == "window")
    for (NamedAttribute field : fields)
      setAttribute(state, field.getName(), field.getValue());
  else
    setAttribute(state, key, value);
  if (!key.ends_with(" x") && succeeded(parser.parseOptionalKeyword("x")))
    return parseKeyed(parser, state, key.str() + " x");
  return success();
}

/// The form of nearly all ops, whether or not they can be compiled: operands, values and
/// `key = value`, with commas and brackets wherever the op likes, and then the types.
static ParseResult parseUsual(OpAsmParser &parser, OperationState &state) {
  Operands operands;
  for (int position = 0;;) {
    if (succeeded(parser.parseOptionalComma()) || succeeded(parser.parseOptionalLParen()) ||
        succeeded(parser.parseOptionalRParen()))
      continue;
    OpAsmParser::UnresolvedOperand operand;
    Attribute value;
    OptionalParseResult item = parser.parseOptionalOperand(operand);
    bool isOperand = item.has_value();
    if (!isOperand)
      item = parseOptionalValue(parser, value);
    if (!item.has_value())
      return parseSignature(parser, state, operands);
    if (*item)
      return failure();

    auto key = dyn_cast_if_present<StringAttr>(value);
    if (isOperand)
      operands.push_back(operand);
    else if (!key || key.empty() || failed(parser.parseOptionalEqual()))
      setAttribute(state, std::to_string(position++), value);
    else if (parseKeyed(parser, state, key))
      return failure();
  }
}

static ParseResult parseConstant(OpAsmParser &parser, OperationState &state) {
  TypedAttr value;
  if (parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseAttribute(value, "value", state.attributes))
    return failure();
  state.addTypes(value.getType());
  return success();
}

static ParseResult parseReturn(OpAsmParser &parser, OperationState &state) {
  Operands operands;
  if (parser.parseOperandList(operands))
    return failure();
  return operands.empty() ? ParseResult(success()) : parseSignature(parser, state, operands);
}

/// `%x [0:4, 1:9:2]`.
static ParseResult parseSlice(OpAsmParser &parser, OperationState &state) {
  Operands operands(1);
  SmallVector<int64_t> starts, limits, strides;
  auto parseRange = [&] {
    strides.push_back(1);
    return failure(parser.parseInteger(starts.emplace_back()) || parser.parseColon() ||
                   parser.parseInteger(limits.emplace_back()) ||
                   (succeeded(parser.parseOptionalColon()) && parser.parseInteger(strides.back())));
  };
  if (parser.parseOperand(operands[0]) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseRange))
    return failure();
  state.addAttribute("start_indices", parser.getBuilder().getDenseI64ArrayAttr(starts));
  state.addAttribute("limit_indices", parser.getBuilder().getDenseI64ArrayAttr(limits));
  state.addAttribute("strides", parser.getBuilder().getDenseI64ArrayAttr(strides));
  return parseSignature(parser, state, operands);
}

/// The body that `applies stablehlo.add` stands for.
static void buildReducer(OperationState &state, StringRef name) {
  Block &body = state.addRegion()->emplaceBlock();
  Type type = state.operands.back().getType();
  body.addArguments({type, type}, {state.location, state.location});
  OpBuilder builder(state.getContext());
  builder.setInsertionPointToEnd(&body);
  Operation *op =
      builder.create(state.location, builder.getStringAttr(name), body.getArguments(), type);
  builder.create(state.location, builder.getStringAttr("stablehlo.return"), op->getResults());
}

/// `(%x init: %a), (%y init: %b) across dimensions = [1] : types reducer(%p, %q) (%r, %s) {...}`,
/// or with `applies OP` before `across` and no body.
static ParseResult parseReduce(OpAsmParser &parser, OperationState &state) {
  Operands operands, inits;
  auto parsePair = [&] {
    return failure(parser.parseLParen() || parser.parseOperand(operands.emplace_back()) ||
                   parser.parseKeyword("init") || parser.parseColon() ||
                   parser.parseOperand(inits.emplace_back()) || parser.parseRParen());
  };
  StringRef applied;
  if (parser.parseCommaSeparatedList(parsePair) ||
      (succeeded(parser.parseOptionalKeyword("applies")) && parser.parseKeyword(&applied)))
    return failure();
  operands.append(inits);
  if (parser.parseKeyword("across") || parser.parseKeyword("dimensions") || parser.parseEqual() ||
      parseKeyed(parser, state, "dimensions") || parseSignature(parser, state, operands))
    return failure();
  if (applied.starts_with("stablehlo.")) {
    buildReducer(state, applied);
    return success();
  }

  RegionArguments arguments(2 * inits.size());
  if (parser.parseKeyword("reducer"))
    return failure();
  for (size_t index = 0; index < inits.size(); ++index)
    if (parser.parseLParen() || parser.parseArgument(arguments[index], /*allowType=*/true) ||
        parser.parseComma() ||
        parser.parseArgument(arguments[inits.size() + index], /*allowType=*/true) ||
        parser.parseRParen())
      return failure();
  return parser.parseRegion(*state.addRegion(), arguments);
}

/// `(%carry = %first, ...) : types cond {...} do {...}`.
static ParseResult parseWhile(OpAsmParser &parser, OperationState &state) {
  RegionArguments carries;
  Operands operands;
  if (parser.parseAssignmentList(carries, operands) ||
      parser.parseOptionalColonTypeList(state.types) ||
      parser.resolveOperands(operands, state.types, parser.getNameLoc(), state.operands))
    return failure();
  for (auto [carry, type] : llvm::zip(carries, state.types))
    carry.type = type;
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseKeyword("cond") || parser.parseRegion(*state.addRegion(), carries) ||
                 parser.parseKeyword("do") || parser.parseRegion(*state.addRegion(), carries));
}

/// `@mesh = <["x"=4]>`.
static ParseResult parseMesh(OpAsmParser &parser, OperationState &state) {
  StringAttr name;
  return failure(parser.parseSymbolName(name, "sym_name", state.attributes) ||
                 parser.parseEqual() || parseKeyed(parser, state, "mesh") ||
                 parser.parseOptionalAttrDict(state.attributes));
}

/// `<"name">(%x) in_shardings=[...] out_shardings=[...] (%y: type) {...} : types`, where the name
/// and the keys are optional. That covers what `shard_map` becomes.
static ParseResult parseComputation(OpAsmParser &parser, OperationState &state) {
  Operands operands;
  RegionArguments arguments;
  if (std::string name;
      succeeded(parser.parseOptionalLess()) && (parser.parseString(&name) || parser.parseGreater()))
    return failure();
  if (parser.parseOperandList(operands, AsmParser::Delimiter::Paren))
    return failure();
  for (StringRef key; succeeded(parser.parseOptionalKeyword(&key));)
    if (parser.parseEqual() || parseKeyed(parser, state, key))
      return failure();
  return failure(
      parser.parseArgumentList(arguments, AsmParser::Delimiter::Paren, /*allowType=*/true) ||
      parser.parseRegion(*state.addRegion(), arguments) || parseSignature(parser, state, operands));
}

static ParseResult parseOp(OpAsmParser &parser, OperationState &state) {
  return llvm::StringSwitch<decltype(&parseUsual)>(state.name.stripDialect())
      .Case("constant", parseConstant)
      .Cases({"manual_computation", "named_computation"}, parseComputation)
      .Case("mesh", parseMesh)
      .Case("reduce", parseReduce)
      .Case("return", parseReturn)
      .Case("slice", parseSlice)
      .Case("while", parseWhile)
      .Default(parseUsual)(parser, state);
}

namespace {

constexpr std::array<StringRef, 3> kDialects{"stablehlo", "chlo", "sdy"};

template <size_t Index>
struct OpenDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(OpenDialect)
  static StringRef getDialectNamespace() { return kDialects[Index]; }

  explicit OpenDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<OpenDialect>()) {
    allowUnknownOperations();
    allowUnknownTypes();
  }
  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(parseOp);
  }
  Attribute parseAttribute(DialectAsmParser &parser, Type) const override {
    return parseDialectAttribute(parser);
  }
};

} // namespace
} // namespace mw::stablehlo

namespace mw {

void loadStablehloSyntax(MLIRContext &context) {
  using stablehlo::OpenDialect;
  context.loadDialect<OpenDialect<0>, OpenDialect<1>, OpenDialect<2>>();
}

bool isStablehlo(ModuleOp module) {
  auto isForeign = [](Operation *op) {
    return llvm::is_contained(stablehlo::kDialects, op->getName().getDialectNamespace());
  };
  return module->hasAttr("mhlo.num_partitions") ||
         module
             .walk([&](Operation *op) {
               return isForeign(op) ? WalkResult::interrupt() : WalkResult::advance();
             })
             .wasInterrupted();
}

} // namespace mw
