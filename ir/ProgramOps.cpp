// Text and verifiers of the ops in ProgramOps.td.

#include "ir/ProgramOps.h"

#include "ir/Types.h"

#include "llvm/ADT/StringSet.h"

namespace mw {

template <typename Op>
static LogicalResult verifyFirstOfItsKind(Op op) {
  if (*op->getBlock()->template getOps<Op>().begin() != op)
    return op.emitOpError("stands twice in this module");
  return success();
}

//===------------------------------------------------------------------------------------------===//
// mw.mesh
//===------------------------------------------------------------------------------------------===//

ParseResult MeshOp::parse(OpAsmParser &parser, OperationState &state) {
  OpBuilder builder(parser.getContext());
  SmallVector<Attribute> names;
  SmallVector<int64_t> sizes;
  auto parseAxis = [&] {
    std::string name;
    if (parser.parseKeywordOrString(&name) || parser.parseEqual() ||
        parser.parseInteger(sizes.emplace_back()))
      return failure();
    names.push_back(builder.getStringAttr(name));
    return success();
  };
  if (parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Square, parseAxis))
    return failure();
  build(builder, state, builder.getArrayAttr(names), builder.getDenseI64ArrayAttr(sizes));
  return success();
}

void MeshOp::print(OpAsmPrinter &printer) {
  printer << " [";
  llvm::interleaveComma(llvm::zip(getNames(), getSizes()), printer, [&](auto axis) {
    printer.printKeywordOrString(cast<StringAttr>(std::get<0>(axis)));
    printer << " = " << std::get<1>(axis);
  });
  printer << ']';
}

LogicalResult MeshOp::verify() {
  if (getNames().size() != getSizes().size())
    return emitOpError("needs a size for each name");
  llvm::StringSet<> seen;
  int64_t devices = 1;
  for (auto [name, size] : llvm::zip(getNames().getAsValueRange<StringAttr>(), getSizes())) {
    if (!seen.insert(name).second)
      return emitOpError("has the axis '") << name << "' twice";
    if (size < 1)
      return emitOpError("gives '") << name << "' the size " << size << "; it must be positive";
    if (size > Mesh::kMaxDevices / devices)
      return emitOpError("has more than ") << Mesh::kMaxDevices << " devices";
    devices *= size;
  }
  return verifyFirstOfItsKind(*this);
}

//===------------------------------------------------------------------------------------------===//
// mw.rules
//===------------------------------------------------------------------------------------------===//

ParseResult RulesOp::parse(OpAsmParser &parser, OperationState &state) {
  OpBuilder builder(parser.getContext());
  SmallVector<Attribute> names, targets;
  auto parseWord = [&](SmallVectorImpl<Attribute> &words) {
    std::string word;
    ParseResult parsed = parser.parseKeywordOrString(&word);
    words.push_back(builder.getStringAttr(word));
    return parsed;
  };
  auto parseRule = [&] {
    if (parseWord(names) || parser.parseArrow())
      return failure();
    SmallVector<Attribute> axes;
    bool more = failed(parser.parseOptionalKeyword("none"));
    for (; more; more = succeeded(parser.parseOptionalPlus()))
      if (parseWord(axes))
        return failure();
    targets.push_back(builder.getArrayAttr(axes));
    return success();
  };
  if (parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Square, parseRule))
    return failure();
  build(builder, state, builder.getArrayAttr(names), builder.getArrayAttr(targets));
  return success();
}

void RulesOp::print(OpAsmPrinter &printer) {
  auto printWord = [&](Attribute word) { printer.printKeywordOrString(cast<StringAttr>(word)); };
  printer << " [";
  llvm::interleaveComma(llvm::zip(getNames(), getAxes()), printer, [&](auto rule) {
    auto axes = cast<ArrayAttr>(std::get<1>(rule));
    printWord(std::get<0>(rule));
    printer << (axes.empty() ? " -> none" : " -> ");
    llvm::interleave(axes, printer, printWord, " + ");
  });
  printer << ']';
}

LogicalResult RulesOp::verify() {
  if (getNames().size() != getAxes().size())
    return emitOpError("needs a list of axes for each name");
  for (ArrayAttr axes : getAxes().getAsRange<ArrayAttr>())
    for (Attribute axis : axes)
      if (llvm::count(axes, axis) > 1)
        return emitOpError("has the axis ") << axis << " twice in one rule";
  return verifyFirstOfItsKind(*this);
}

//===------------------------------------------------------------------------------------------===//
// mw.constrain
//===------------------------------------------------------------------------------------------===//

ParseResult ConstrainOp::parse(OpAsmParser &parser, OperationState &state) {
  OpAsmParser::UnresolvedOperand input;
  Properties &properties = state.getOrAddProperties<Properties>();
  if (parser.parseOperand(input))
    return failure();
  bool outright = succeeded(parser.parseOptionalKeyword("to"));
  if (!outright) {
    if (parser.parseCustomAttributeWithFallback(properties.axes))
      return failure();
    outright = succeeded(parser.parseOptionalKeyword("to"));
  }
  Type type;
  if ((outright && parser.parseCustomAttributeWithFallback(properties.sharding)) ||
      parser.parseOptionalAttrDict(state.attributes) || parser.parseColonType(type))
    return failure();
  state.addTypes(type);
  return parser.resolveOperand(input, type, state.operands);
}

void ConstrainOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getInput();
  if (getAxes()) {
    printer << ' ';
    printer.printStrippedAttrOrType(getAxesAttr());
  }
  if (getSharding()) {
    printer << " to ";
    printer.printStrippedAttrOrType(getShardingAttr());
  }
  printer.printOptionalAttrDict((*this)->getDiscardableAttrDictionary().getValue());
  printer << " : " << getType();
}

LogicalResult ConstrainOp::verify() {
  size_t rank = rankOf(getInput());
  AxesAttr axes = getAxesAttr();
  ShardingAttr sharding = getShardingAttr();
  if (!axes && !sharding)
    return emitOpError("needs logical names or a sharding");
  if (axes && axes.getNames().size() != rank)
    return emitOpError("has ") << axes.getNames().size() << " names for " << rank << " dimensions";
  if (sharding && sharding.getNamed().dims.size() != rank)
    return emitOpError("has ") << sharding.getNamed().dims.size() << " lists of axes for " << rank
                               << " dimensions";
  if (sharding && !sharding.getNamed().partial.empty())
    return emitOpError("cannot ask for a partial value");
  if (Attribute open = (*this)->getAttr(kOpenAttr)) {
    auto dims = dyn_cast<DenseI64ArrayAttr>(open);
    if (!dims || llvm::any_of(dims.asArrayRef(), [&](size_t dim) { return dim >= rank; }))
      return emitOpError("needs dimensions of its tensor, like array<i64: 0>, as its ")
             << kOpenAttr;
  }
  return success();
}

//===------------------------------------------------------------------------------------------===//
// mw.scan
//===------------------------------------------------------------------------------------------===//

RankedTensorType ScanOp::sliceType(Type stack) {
  auto tensor = cast<RankedTensorType>(stack);
  Attribute encoding;
  if (auto sharding = dyn_cast_if_present<ShardingAttr>(tensor.getEncoding())) {
    NamedSharding named = sharding.getNamed();
    if (!named.dims.empty())
      named.dims.erase(named.dims.begin());
    encoding = ShardingAttr::get(stack.getContext(), named);
  }
  return RankedTensorType::get(tensor.getShape().drop_front(), tensor.getElementType(), encoding);
}

void ScanOp::build(OpBuilder &builder, OperationState &state, int64_t turns, ValueRange inits,
                   ValueRange sliced, TypeRange stackTypes, bool reverse) {
  SmallVector<Type> types(inits.getTypes());
  llvm::append_range(types, stackTypes);
  build(builder, state, types, turns, reverse, inits, sliced);
  Block &body = state.regions.front()->emplaceBlock();
  for (Value init : inits)
    body.addArgument(init.getType(), state.location);
  for (Value stack : sliced)
    body.addArgument(sliceType(stack.getType()), state.location);
}

ScanOp createWhile(ImplicitLocOpBuilder &builder, ValueRange inits) {
  auto loop = ScanOp::create(builder, 1, inits, ValueRange(), TypeRange());
  loop->setAttr(kWhileAttr, builder.getUnitAttr());
  return loop;
}

ScanOp ScanOp::withStacked(ValueRange values) {
  SmallVector<Type> types(getStacks().getTypes());
  for (Value value : values) {
    SmallVector<int64_t> shape{getTurnsAttr().getInt()};
    llvm::append_range(shape, shapeOf(value));
    types.push_back(RankedTensorType::get(shape, elementOf(value)));
  }
  getYield()->insertOperands(getYield()->getNumOperands(), values);

  OpBuilder builder(*this);
  auto wider = ScanOp::create(builder, getLoc(), getTurnsAttr().getInt(), getInits(), getSliced(),
                              types, getReverse());
  wider->setDiscardableAttrs((*this)->getDiscardableAttrDictionary());
  wider.getRegion().takeBody(getRegion());
  replaceAllUsesWith(wider.getResults().take_front(getNumResults()));
  erase();
  return wider;
}

/// Parses `keyword(%inner = %outer : type, ...)` if it is there, and gives the number of pairs.
static FailureOr<int32_t> parseBindings(OpAsmParser &parser, StringRef keyword,
                                        OperationState &state,
                                        SmallVectorImpl<OpAsmParser::Argument> &arguments) {
  if (failed(parser.parseOptionalKeyword(keyword)))
    return 0;
  size_t before = arguments.size();
  auto parseBinding = [&]() -> ParseResult {
    OpAsmParser::Argument &inner = arguments.emplace_back();
    OpAsmParser::UnresolvedOperand outer;
    RankedTensorType type;
    if (parser.parseArgument(inner) || parser.parseEqual() || parser.parseOperand(outer) ||
        parser.parseColonType(type))
      return failure();
    if (keyword == "slice" && type.getRank() == 0)
      return parser.emitError(outer.location, "a tensor without dimensions cannot be sliced");
    inner.type = keyword == "slice" ? ScanOp::sliceType(type) : type;
    return parser.resolveOperand(outer, type, state.operands);
  };
  if (parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Paren, parseBinding))
    return failure();
  return static_cast<int32_t>(arguments.size() - before);
}

ParseResult ScanOp::parse(OpAsmParser &parser, OperationState &state) {
  Properties &properties = state.getOrAddProperties<Properties>();
  int64_t turns = 1;
  if (succeeded(parser.parseOptionalKeyword("while")))
    state.addAttribute(kWhileAttr, parser.getBuilder().getUnitAttr());
  else if (parser.parseInteger(turns))
    return failure();
  properties.turns = parser.getBuilder().getI64IntegerAttr(turns);
  if (succeeded(parser.parseOptionalKeyword("reverse")))
    properties.reverse = parser.getBuilder().getUnitAttr();

  SmallVector<OpAsmParser::Argument> arguments;
  for (auto [index, keyword] : llvm::enumerate(std::array{"carry", "slice"})) {
    FailureOr<int32_t> count = parseBindings(parser, keyword, state, arguments);
    if (failed(count))
      return failure();
    properties.operandSegmentSizes[index] = *count;
  }
  for (const auto &carry : ArrayRef(arguments).take_front(properties.operandSegmentSizes[0]))
    state.addTypes(carry.type);
  if (succeeded(parser.parseOptionalKeyword("stack")) &&
      (parser.parseLParen() || parser.parseTypeList(state.types) || parser.parseRParen()))
    return failure();
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseRegion(*state.addRegion(), arguments));
}

void ScanOp::print(OpAsmPrinter &printer) {
  auto printBindings = [&](StringRef keyword, ValueRange inner, ValueRange outer) {
    if (inner.empty())
      return;
    printer << ' ' << keyword << '(';
    llvm::interleaveComma(llvm::zip(inner, outer), printer, [&](auto pair) {
      auto [argument, operand] = pair;
      printer << argument << " = " << operand << " : " << operand.getType();
    });
    printer << ')';
  };
  printer << ' ' << (isWhile(*this) ? "while" : std::to_string(getTurns()))
          << (getReverse() ? " reverse" : "");
  printBindings("carry", getCarries(), getInits());
  printBindings("slice", getSlices(), getSliced());
  if (!getStacks().empty())
    printer << " stack(" << getStacks().getTypes() << ')';
  printer.printOptionalAttrDictWithKeyword((*this)->getDiscardableAttrDictionary().getValue(),
                                           {kWhileAttr});
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult ScanOp::verifyRegions() {
  if (getNumResults() < getNumCarries() ||
      !llvm::equal(getResults().take_front(getNumCarries()).getTypes(), getInits().getTypes()))
    return emitOpError("must begin its results with its carries");
  if (isWhile(*this)) {
    if (getInits().empty() || rankOf(getInits()[0]) != 0 || !elementOf(getInits()[0]).isInteger(1))
      return emitOpError("with 'while' needs a tensor<i1> as its first carry");
    if (getTurns() != 1 || getReverse() || !getSliced().empty() || !getStacks().empty())
      return emitOpError("with 'while' has no count, direction, slices or stacks");
  }

  // The types of the carries, and then of one slice of each of `stacks`.
  auto turnTypes = [&](ValueRange stacks) -> FailureOr<SmallVector<Type>> {
    SmallVector<Type> types(getInits().getTypes());
    for (Value stack : stacks) {
      if (rankOf(stack) == 0 || shapeOf(stack).front() != getTurnsAttr().getInt())
        return emitOpError("takes ")
               << getTurns() << " turns, which must be the first size of " << stack.getType();
      types.push_back(sliceType(stack.getType()));
    }
    return types;
  };
  FailureOr<SmallVector<Type>> taken = turnTypes(getSliced());
  FailureOr<SmallVector<Type>> given = failed(taken) ? taken : turnTypes(getStacks());
  if (failed(given))
    return failure();
  if (!llvm::equal(getBody()->getArgumentTypes(), *taken))
    return emitOpError("needs a body with the arguments (") << *taken << ")";
  if (!isa<YieldOp>(getYield()) || !llvm::equal(getYield()->getOperandTypes(), *given))
    return getYield()->emitError("the scan's body must end with an mw.yield of (") << *given << ")";
  return success();
}

//===------------------------------------------------------------------------------------------===//
// mw.gradient
//===------------------------------------------------------------------------------------------===//

static SmallVector<Type> gradientTypes(ValueRange inputs) {
  return llvm::map_to_vector(inputs, [](Value input) -> Type {
    return typeOf(input).clone(getAccumulatorType(elementOf(input)));
  });
}

void GradientOp::build(OpBuilder &builder, OperationState &state, Value output, ValueRange inputs) {
  build(builder, state, gradientTypes(inputs), output, inputs);
}

LogicalResult GradientOp::verify() {
  if (getOutput().getType().getNumElements() != 1)
    return emitOpError("needs a scalar to differentiate, not ") << getOutput().getType();
  if (!llvm::all_of(getOperands(), [](Value operand) { return elementOf(operand).isFloat(); }))
    return emitOpError("needs floats");
  if (!llvm::equal(getResultTypes(), gradientTypes(getInputs())))
    return emitOpError("gives (") << gradientTypes(getInputs()) << ")";
  return success();
}

} // namespace mw
