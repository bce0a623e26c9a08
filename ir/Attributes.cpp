// The text of the dialect's attributes and types.

#include "ir/Ops.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/DialectImplementation.h"

#define GET_ATTRDEF_CLASSES
#include "ir/attrdef.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/typedef.cpp.inc"

namespace mw {

void MWDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "ir/attrdef.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "ir/typedef.cpp.inc"
      >();
}

//===------------------------------------------------------------------------------------------===//
// #mw.axes
//===------------------------------------------------------------------------------------------===//

AxesAttr AxesAttr::get(MLIRContext *context, ArrayRef<std::string> names) {
  SmallVector<StringAttr> attributes;
  for (const std::string &name : names)
    attributes.push_back(StringAttr::get(context, name == "_" ? "" : name));
  return get(context, ArrayRef(attributes));
}

std::vector<std::string> AxesAttr::strings() const {
  std::vector<std::string> names;
  for (StringAttr name : getNames())
    names.push_back(name.str());
  return names;
}

Attribute AxesAttr::parse(AsmParser &parser, Type) {
  std::vector<std::string> names;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, [&] {
        return parser.parseKeywordOrString(&names.emplace_back());
      }))
    return {};
  return get(parser.getContext(), ArrayRef(names));
}

void AxesAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(getNames(), printer, [&](StringAttr name) {
    printer.printKeywordOrString(name.empty() ? "_" : name.getValue());
  });
  printer << '>';
}

//===------------------------------------------------------------------------------------------===//
// #mw.sharding
//===------------------------------------------------------------------------------------------===//

static ParseResult parseRounds(AsmParser &parser, NamedSplit &split) {
  SMLoc location = parser.getCurrentLocation();
  split.placement = Placement::Cyclic;
  if (parser.parseInteger(split.rounds))
    return failure();
  if (split.rounds < 2 || split.rounds > Split::kMostRounds)
    return parser.emitError(location, "a cyclic placement has from 2 to ")
           << Split::kMostRounds << " rounds";
  return success();
}

static ParseResult parseSplit(AsmParser &parser, NamedSplit &split) {
  SMLoc location = parser.getCurrentLocation();
  if (parser.parseKeywordOrString(&split.axis))
    return failure();
  if (succeeded(parser.parseOptionalColon())) {
    if (parser.parseLParen() || parser.parseInteger(split.major) || parser.parseRParen() ||
        parser.parseInteger(split.size))
      return failure();
    if (split.major < 1 || split.size < 1)
      return parser.emitError(location, "the sizes of a sub-axis must be positive");
  }
  if (succeeded(parser.parseOptionalKeyword("zigzag")))
    split.placement = Placement::Zigzag;
  else if (succeeded(parser.parseOptionalKeyword("cyclic")))
    return parseRounds(parser, split);
  return success();
}

static ParseResult parseSplits(AsmParser &parser, std::vector<NamedSplit> &splits) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return parseSplit(parser, splits.emplace_back()); });
}

static void printSplits(AsmPrinter &printer, const std::vector<NamedSplit> &splits) {
  printer << '[';
  llvm::interleaveComma(splits, printer, [&](const NamedSplit &split) {
    printer.printKeywordOrString(split.axis);
    if (split.size != NamedSplit::kWholeAxis)
      printer << ":(" << split.major << ')' << split.size;
    if (split.placement == Placement::Zigzag)
      printer << " zigzag";
    if (split.placement == Placement::Cyclic)
      printer << " cyclic " << split.rounds;
  });
  printer << ']';
}

Attribute ShardingAttr::parse(AsmParser &parser, Type) {
  NamedSharding sharding;
  if (parser.parseLess())
    return {};
  while (failed(parser.parseOptionalGreater())) {
    if (succeeded(parser.parseOptionalKeyword("partial"))) {
      FailureOr<Reduction> reduction = FieldParser<Reduction>::parse(parser);
      if (failed(reduction) || parseSplits(parser, sharding.partial) || parser.parseGreater())
        return {};
      sharding.combiner = static_cast<Combiner>(*reduction);
      break;
    }
    if ((!sharding.dims.empty() && parser.parseComma()) ||
        parseSplits(parser, sharding.dims.emplace_back()))
      return {};
  }
  return get(parser.getContext(), sharding);
}

void ShardingAttr::print(AsmPrinter &printer) const {
  NamedSharding sharding = getNamed();
  printer << '<';
  llvm::interleaveComma(sharding.dims, printer,
                        [&](const auto &splits) { printSplits(printer, splits); });
  if (!sharding.partial.empty()) {
    printer << (sharding.dims.empty() ? "" : " ") << "partial "
            << StringRef(toString(sharding.combiner)) << ' ';
    printSplits(printer, sharding.partial);
  }
  printer << '>';
}

//===------------------------------------------------------------------------------------------===//
// #mw.access
//===------------------------------------------------------------------------------------------===//

Attribute AccessAttr::parse(AsmParser &parser, Type) {
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                     [&] { return parser.parseInteger(strides.emplace_back()); }) ||
      (succeeded(parser.parseOptionalPlus()) && parser.parseInteger(offset)) ||
      parser.parseGreater())
    return {};
  return get(parser.getContext(), strides, offset);
}

void AccessAttr::print(AsmPrinter &printer) const {
  printer << "<[";
  llvm::interleaveComma(getStrides(), printer);
  printer << ']';
  if (getOffset() != 0)
    printer << " + " << getOffset();
  printer << '>';
}

} // namespace mw
