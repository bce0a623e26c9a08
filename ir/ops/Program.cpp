// The mesh, the rules and constraints.

#include "ir/Program.h"

#include "ir/Pullback.h"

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

FactorRule ConstrainOp::getFactorRule() { return FactorRule::matching(*this); }

void ConstrainOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) -> Value {
    return ConstrainOp::create(b, dy.getType(), dy, getAxesAttr(), getShardingAttr());
  });
}

} // namespace mw
