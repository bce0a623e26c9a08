// mw.scan and mw.while.

#include "ir/ops/Verification.h"

namespace mw {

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

static void printBindings(OpAsmPrinter &printer, StringRef keyword, ValueRange inner,
                          ValueRange outer) {
  if (inner.empty())
    return;
  printer << ' ' << keyword << '(';
  llvm::interleaveComma(llvm::zip(inner, outer), printer, [&](auto pair) {
    auto [argument, operand] = pair;
    printer << argument << " = " << operand << " : " << operand.getType();
  });
  printer << ')';
}

static void printBody(OpAsmPrinter &printer, Operation *loop) {
  printer.printOptionalAttrDictWithKeyword(loop->getDiscardableAttrDictionary().getValue());
  printer << ' ';
  printer.printRegion(loop->getRegion(0), /*printEntryBlockArgs=*/false);
}

/// The edges of a loop's first `count` operands, block arguments, yielded values and results.
static SmallVector<DataFlowEdge> carryEdges(Operation *loop, unsigned count) {
  Block &body = loop->getRegion(0).front();
  return llvm::map_to_vector(llvm::seq(count), [&](unsigned index) {
    return DataFlowEdge{DataFlowEdge::Kind::Carry,
                        &loop->getOpOperand(index),
                        body.getArgument(index),
                        {&body.getTerminator()->getOpOperand(index)},
                        loop->getOpResult(index)};
  });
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

void ScanOp::build(OpBuilder &builder, OperationState &state, int64_t tripCount, ValueRange inits,
                   ValueRange sliced, TypeRange stackTypes, bool reverse) {
  SmallVector<Type> types(inits.getTypes());
  llvm::append_range(types, stackTypes);
  build(builder, state, types, tripCount, reverse, inits, sliced);
  Block &body = state.regions.front()->emplaceBlock();
  for (Value init : inits)
    body.addArgument(init.getType(), state.location);
  for (Value stack : sliced)
    body.addArgument(sliceType(stack.getType()), state.location);
}

ScanOp ScanOp::withStacked(ValueRange values) {
  SmallVector<Type> types(getStacks().getTypes());
  for (Value value : values) {
    SmallVector<int64_t> shape{getTripCount()};
    llvm::append_range(shape, shapeOf(value));
    types.push_back(RankedTensorType::get(shape, elementOf(value)));
  }
  getYield()->insertOperands(getYield()->getNumOperands(), values);

  OpBuilder builder(*this);
  auto wider = ScanOp::create(builder, getLoc(), getTripCount(), getInits(), getSliced(), types,
                              getReverse());
  wider->setDiscardableAttrs((*this)->getDiscardableAttrDictionary());
  wider.getRegion().takeBody(getRegion());
  replaceAllUsesWith(wider.getResults().take_front(getNumResults()));
  erase();
  return wider;
}

ParseResult ScanOp::parse(OpAsmParser &parser, OperationState &state) {
  if (succeeded(parser.parseOptionalKeyword("while"))) {
    state.name = OperationName(WhileOp::getOperationName(), parser.getContext());
    return WhileOp::parse(parser, state);
  }
  Properties &properties = state.getOrAddProperties<Properties>();
  int64_t tripCount = 0;
  if (parser.parseInteger(tripCount))
    return failure();
  properties.turns = parser.getBuilder().getI64IntegerAttr(tripCount);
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
  printer << ' ' << getTripCount() << (getReverse() ? " reverse" : "");
  printBindings(printer, "carry", getCarries(), getInits());
  printBindings(printer, "slice", getSlices(), getSliced());
  if (!getStacks().empty())
    printer << " stack(" << getStacks().getTypes() << ')';
  printBody(printer, *this);
}

LogicalResult ScanOp::verifyRegions() {
  if (getNumResults() < getNumCarries() ||
      !llvm::equal(getResults().take_front(getNumCarries()).getTypes(), getInits().getTypes()))
    return emitOpError("must begin its results with its carries");

  // The types of the carries, and then of one slice of each of `stacks`.
  auto iterationTypes = [&](ValueRange stacks) -> FailureOr<SmallVector<Type>> {
    SmallVector<Type> types(getInits().getTypes());
    for (Value stack : stacks) {
      if (rankOf(stack) == 0 || shapeOf(stack).front() != getTripCount())
        return emitOpError("has the trip count ")
               << getTripCount() << ", which must be the first size of " << stack.getType();
      types.push_back(sliceType(stack.getType()));
    }
    return types;
  };
  FailureOr<SmallVector<Type>> taken = iterationTypes(getSliced());
  FailureOr<SmallVector<Type>> given = failed(taken) ? taken : iterationTypes(getStacks());
  if (failed(given))
    return failure();
  return verifyRegion(getRegion(), "body", *taken, *given);
}

SmallVector<DataFlowEdge> ScanOp::getDataFlowEdges() {
  SmallVector<DataFlowEdge> edges = carryEdges(*this, getNumCarries());
  for (auto [stack, slice] : llvm::zip(getSlicedMutable(), getSlices()))
    edges.push_back({DataFlowEdge::Kind::Slice, &stack, slice});
  for (OpResult stack : getStacks())
    edges.push_back({.kind = DataFlowEdge::Kind::Stack,
                     .yields = {&getYield()->getOpOperand(stack.getResultNumber())},
                     .result = stack});
  return edges;
}

int64_t ScanOp::getExpectedRuns() { return getTripCount(); }

void ScanOp::eraseEdgeOperand(unsigned index) {
  if (index < getNumCarries())
    getInitsMutable().erase(index);
  else
    getSlicedMutable().erase(index - getNumCarries());
}

//===------------------------------------------------------------------------------------------===//
// mw.while
//===------------------------------------------------------------------------------------------===//

void WhileOp::build(OpBuilder &builder, OperationState &state, ValueRange inits) {
  state.addOperands(inits);
  state.addTypes(inits.getTypes());
  Block &body = state.addRegion()->emplaceBlock();
  for (Value init : inits)
    body.addArgument(init.getType(), state.location);
}

ParseResult WhileOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::Argument> carries;
  if (failed(parseBindings(parser, "carry", state, carries)))
    return failure();
  state.addTypes(ValueRange(state.operands).getTypes());
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseRegion(*state.addRegion(), carries));
}

void WhileOp::print(OpAsmPrinter &printer) {
  printBindings(printer, "carry", getCarries(), getInits());
  printBody(printer, *this);
}

LogicalResult WhileOp::verifyRegions() {
  if (getInits().empty() || rankOf(getInits()[0]) != 0 || !elementOf(getInits()[0]).isInteger(1))
    return emitOpError("needs a tensor<i1> as its first carry");
  if (!llvm::equal(getResultTypes(), getInits().getTypes()))
    return emitOpError("must give its carries as its results");
  return verifyRegion(getRegion(), "body", getResultTypes(), getResultTypes());
}

SmallVector<DataFlowEdge> WhileOp::getDataFlowEdges() { return carryEdges(*this, getNumResults()); }

int64_t WhileOp::getExpectedRuns() { return (*this)->hasAttr(kRareAttr) ? 0 : 1; }

Value WhileOp::getPredicate() { return getCarries().front(); }

} // namespace mw
