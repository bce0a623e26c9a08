// mw.attention and its gradient.

#include "ir/ScalarRegion.h"
#include "ir/Types.h"
#include "support/Spelling.h"

#include "llvm/ADT/StringSet.h"

namespace mw {

/// The clauses that name one operand, in the order of the op's operands.
constexpr std::array<llvm::StringLiteral, 5> kOperandClauses{"alibi", "padding", "lengths",
                                                             "documents", "sinks"};
constexpr std::array<llvm::StringLiteral, 3> kRegionClauses{"score", "mask", "dropout"};

void AttentionOp::build(OpBuilder &builder, OperationState &state, Value query, Value key,
                        Value value, bool withStatistics) {
  SmallVector<int64_t> shape(shapeOf(query));
  shape.back() = shapeOf(value).back();
  state.addOperands({query, key, value});
  state.getOrAddProperties<Properties>().operandSegmentSizes = {1, 1, 1};
  state.addTypes(RankedTensorType::get(shape, elementOf(query)));
  shape.pop_back();
  if (withStatistics)
    state.types.append(2, RankedTensorType::get(shape, getAccumulatorType(elementOf(query))));
  for (size_t region = 0; region < kRegionClauses.size(); ++region)
    state.addRegion();
}

std::array<int64_t, 5> getScoreShape(Value query, Value key) {
  ArrayRef<int64_t> q = shapeOf(query), k = shapeOf(key);
  return {k[0], k[2], q.size() == 5 ? q[3] : q[2] / k[2], q[1], k[1]};
}

FloatType getScoreType(Value query) {
  return cast<FloatType>(getAccumulatorType(elementOf(query)));
}

SmallVector<ScoreDim> parseScoreDims(Attribute letters) {
  return llvm::map_to_vector(cast<StringAttr>(letters).getValue(), [](char letter) {
    return static_cast<ScoreDim>(AttentionOp::kScoreLetters.find(letter));
  });
}

void AttentionOp::addExtra(Value extra, StringRef letters) {
  SmallVector<Attribute> dims(getExtraDims().getValue());
  dims.push_back(StringAttr::get(getContext(), letters));
  setExtraDimsAttr(ArrayAttr::get(getContext(), dims));
  getSinksAndExtrasMutable().append(extra);
  for (Region *region : getRegions())
    if (!region->empty())
      region->addArgument(elementOf(extra), extra.getLoc());
}

void AttentionOp::setSinks(Value sinks) {
  SmallVector<Value> all{sinks};
  llvm::append_range(all, getExtras());
  getSinksAndExtrasMutable().assign(all);
  setHasSinks(true);
}

bool AttentionOp::isNormal() {
  return rankOf(getQuery()) == 5 && getScale() && !getSoftcap() && !getCausal() && !getWindow() &&
         getNumOperands() == 3 + getExtras().size();
}

//===------------------------------------------------------------------------------------------===//
// Text
//===------------------------------------------------------------------------------------------===//

namespace {

/// Reads the clauses, which may come in any order, and then adds their operands in the op's order.
class ClauseParser {
public:
  ClauseParser(OpAsmParser &parser, OperationState &state)
      : parser(parser), state(state),
        properties(state.getOrAddProperties<AttentionOp::Properties>()) {}

  ParseResult parseAll() {
    llvm::StringSet<> seen;
    while (true) {
      SMLoc location = parser.getCurrentLocation();
      StringRef keyword;
      if (failed(parser.parseOptionalKeyword(&keyword)))
        return success();
      if (!seen.insert(keyword).second)
        return parser.emitError(location, "has the clause '") << keyword << "' twice";
      if (parseClause(keyword, location))
        return failure();
    }
  }

  void addOperands() {
    properties.operandSegmentSizes = {1, 1, 1};
    for (auto [index, values] : llvm::enumerate(operands)) {
      state.addOperands(values);
      properties.operandSegmentSizes[3 + std::min(index, kSinks)] +=
          static_cast<int32_t>(values.size());
    }
    if (!operands[kSinks].empty())
      properties.hasSinks = parser.getBuilder().getUnitAttr();
    properties.extraDims = parser.getBuilder().getArrayAttr(extraDims);
  }

private:
  static constexpr size_t kSinks = kOperandClauses.size() - 1;

  ParseResult parseClause(StringRef keyword, SMLoc location) {
    Builder &builder = parser.getBuilder();
    if (keyword == "causal") {
      properties.causal = builder.getUnitAttr();
      return success();
    }
    if (keyword == "window")
      return parser.parseAttribute(properties.window, builder.getI64Type());
    if (keyword == "scale" || keyword == "softcap")
      return parser.parseAttribute(keyword == "scale" ? properties.scale : properties.softcap,
                                   builder.getF64Type());
    if (const auto *clause = llvm::find(kRegionClauses, keyword); clause != kRegionClauses.end())
      return parseRegion(*state.regions[clause - kRegionClauses.begin()]);
    if (keyword == "with")
      return parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Paren, [&] {
        return parseOperand(operands.back(), /*withLetters=*/true);
      });
    if (const auto *clause = llvm::find(kOperandClauses, keyword); clause != kOperandClauses.end())
      return failure(parser.parseLParen() ||
                     parseOperand(operands[clause - kOperandClauses.begin()], false) ||
                     parser.parseRParen());

    std::vector<std::string> known{"causal", "window", "scale", "softcap", "with"};
    known.insert(known.end(), kRegionClauses.begin(), kRegionClauses.end());
    known.insert(known.end(), kOperandClauses.begin(), kOperandClauses.end());
    return parser.emitError(location, "has no clause '")
           << keyword << "'" << suggestion(keyword, known);
  }

  ParseResult parseOperand(SmallVectorImpl<Value> &values, bool withLetters) {
    OpAsmParser::UnresolvedOperand operand;
    std::string letters;
    Type type;
    if (parser.parseOperand(operand) || (withLetters && parser.parseString(&letters)) ||
        parser.parseColonType(type))
      return failure();
    if (withLetters)
      extraDims.push_back(parser.getBuilder().getStringAttr(letters));
    return parser.resolveOperand(operand, type, values);
  }

  ParseResult parseRegion(Region &region) {
    SmallVector<OpAsmParser::Argument> arguments;
    return failure(parser.parseArgumentList(arguments, OpAsmParser::Delimiter::OptionalParen,
                                            /*allowType=*/true) ||
                   parser.parseRegion(region, arguments, /*enableNameShadowing=*/true));
  }

  OpAsmParser &parser;
  OperationState &state;
  AttentionOp::Properties &properties;
  /// Those of `kOperandClauses`, and then the extra ones.
  std::array<SmallVector<Value>, kOperandClauses.size() + 1> operands;
  SmallVector<Attribute> extraDims;
};

} // namespace

ParseResult AttentionOp::parse(OpAsmParser &parser, OperationState &state) {
  for (size_t region = 0; region < kRegionClauses.size(); ++region)
    state.addRegion();
  SMLoc location = parser.getCurrentLocation();
  SmallVector<OpAsmParser::UnresolvedOperand> inputs;
  SmallVector<Type> types;
  ClauseParser clauses(parser, state);
  if (parser.parseOperandList(inputs, 3) || clauses.parseAll() ||
      parser.parseOptionalAttrDict(state.attributes) || parser.parseColonTypeList(types) ||
      parser.resolveOperands(inputs, types, location, state.operands))
    return failure();
  clauses.addOperands();
  return failure(parser.parseArrow() || parser.parseTypeList(state.types));
}

void AttentionOp::print(OpAsmPrinter &printer) {
  OperandRange inputs = getOperands().take_front(3);
  printer << ' ' << inputs;
  for (auto [keyword, number] :
       {std::pair{" scale ", getScaleAttr()}, std::pair{" softcap ", getSoftcapAttr()}}) {
    if (!number)
      continue;
    printer << keyword;
    printer.printAttributeWithoutType(number);
  }
  if (getCausal())
    printer << " causal";
  if (std::optional<uint64_t> window = getWindow())
    printer << " window " << *window;

  std::array<Value, 5> operands{getAlibi(), getPadding(), getLengths(), getDocuments(), getSinks()};
  for (auto [keyword, operand] : llvm::zip(kOperandClauses, operands))
    if (operand)
      printer << ' ' << keyword << '(' << operand << " : " << operand.getType() << ')';
  if (!getExtras().empty()) {
    printer << " with(";
    llvm::interleaveComma(llvm::zip(getExtras(), getExtraDims()), printer, [&](auto pair) {
      auto [extra, letters] = pair;
      printer << extra << ' ' << letters << " : " << extra.getType();
    });
    printer << ')';
  }

  for (auto [keyword, region] : llvm::zip(kRegionClauses, getRegions())) {
    if (region->empty())
      continue;
    printer << ' ' << keyword << '(';
    llvm::interleaveComma(region->getArguments(), printer,
                          [&](BlockArgument argument) { printer.printRegionArgument(argument); });
    printer << ") ";
    printer.printRegion(*region, /*printEntryBlockArgs=*/false);
  }
  printer.printOptionalAttrDict((*this)->getDiscardableAttrDictionary().getValue());
  printer << " : " << inputs.getTypes() << " -> " << getResultTypes();
}

//===------------------------------------------------------------------------------------------===//
// Verifiers
//===------------------------------------------------------------------------------------------===//

static LogicalResult verifyQueryKeyValue(AttentionOp op) {
  ArrayRef<int64_t> query = shapeOf(op.getQuery()), key = shapeOf(op.getKey());
  if (key.size() != 4 || rankOf(op.getValue()) != 4 || (query.size() != 4 && query.size() != 5))
    return op.emitOpError("needs q, k and v of the shape [batch, length, heads, size]");
  if (query.size() == 4 ? query[2] % key[2] != 0 : query[2] != key[2])
    return op.emitOpError("cannot share ")
           << key[2] << " heads of k among " << query[2] << " heads of q";
  Type element = elementOf(op.getQuery());
  if (!element.isFloat() || !llvm::all_equal({element, elementOf(op.getKey()),
                                              elementOf(op.getValue()), elementOf(op.getResult())}))
    return op.emitOpError("needs one float type for q, k, v and the result");
  if (!op.getStatistics().empty() &&
      (op.getStatistics().size() != 2 || llvm::any_of(op.getStatistics(), [&](Value statistic) {
         return elementOf(statistic) != op.getScoreType();
       })))
    return op.emitOpError("gives either no statistics, or two of ") << op.getScoreType();
  return success();
}

static LogicalResult verifyExtraDims(AnyAttention op) {
  if (op.getExtraDims().size() != op.getExtras().size())
    return op.emitOpError("needs letters for each extra operand");
  for (StringRef letters : op.getExtraDims().getAsValueRange<StringAttr>())
    for (char letter : letters)
      if (!AttentionOp::kScoreLetters.contains(letter) || letters.count(letter) > 1)
        return op.emitOpError("needs distinct letters out of b, h, g, q and k, not \"")
               << letters << "\"";
  return success();
}

static LogicalResult verifyClauses(AttentionOp op) {
  if (op.getHasSinks() && (op.getSinksAndExtras().empty() || !elementOf(op.getSinks()).isFloat()))
    return op.emitOpError("needs float scores for sinks");
  if (failed(verifyExtraDims(op)))
    return failure();
  if (FloatAttr cap = op.getSoftcapAttr(); cap && !(cap.getValueAsDouble() > 0))
    return op.emitOpError("needs a positive softcap");
  if (op.getAlibi() && !elementOf(op.getAlibi()).isFloat())
    return op.emitOpError("needs float slopes for alibi");
  if (op.getPadding() && !elementOf(op.getPadding()).isInteger(1))
    return op.emitOpError("needs i1 for padding");
  for (Value operand : {op.getLengths(), op.getDocuments()})
    if (operand && !elementOf(operand).isInteger())
      return op.emitOpError("needs integers for lengths and documents");
  if (op.getDocuments() && op.getSize(ScoreDim::Query) > op.getSize(ScoreDim::Key))
    return op.emitOpError("has more queries than keys, so 'documents' has no id for some");
  return success();
}

/// The rule's sizes come from q and k, and say what every other shape must be.
static LogicalResult verifyShapes(Operation *op, const FactorRule &rule) {
  for (auto [index, tensor, dims] : llvm::enumerate(getTensors(op), rule.tensors)) {
    Shape expected;
    for (const DimFactors &factors : dims) {
      expected.push_back(1);
      for (unsigned factor : factors)
        expected.back() *= rule.factors[factor].size;
    }
    if (shapeOf(tensor) != ArrayRef(expected))
      return op->emitOpError("needs the shape ")
             << formatShape(expected) << " where it has the "
             << (index < op->getNumOperands() ? "operand " : "result ") << tensor.getType();
  }
  return success();
}

static LogicalResult verifyScalarRegions(AnyAttention op, size_t scoreResults) {
  Type score = op.getScoreType(), boolean = IntegerType::get(op.getContext(), 1);
  SmallVector<Type> arguments{score}, scores(scoreResults, score);
  for (Value extra : op.getExtras())
    arguments.push_back(elementOf(extra));
  ArrayRef<Type> extras = ArrayRef(arguments).drop_front();
  return success(succeeded(verifyScalarRegion(op.getScore(), "score", arguments, scores)) &&
                 succeeded(verifyScalarRegion(op.getMask(), "mask", extras, boolean)) &&
                 succeeded(verifyScalarRegion(op.getDropout(), "dropout", extras, score)));
}

LogicalResult AttentionOp::verify() {
  return success(succeeded(verifyQueryKeyValue(*this)) && succeeded(verifyClauses(*this)) &&
                 succeeded(verifyShapes(*this, getFactorRule())));
}

LogicalResult AttentionOp::verifyRegions() { return verifyScalarRegions(*this, 1); }

LogicalResult AttentionGradOp::verifyRegions() {
  if (rankOf(getQuery()) != 5 || rankOf(getKey()) != 4 || rankOf(getValue()) != 4)
    return emitOpError("needs the q, k and v of a normal attention");
  return success(succeeded(verifyExtraDims(*this)) &&
                 succeeded(verifyShapes(*this, getFactorRule())) &&
                 succeeded(verifyScalarRegions(*this, 2)));
}

//===------------------------------------------------------------------------------------------===//
// Factors
//===------------------------------------------------------------------------------------------===//

namespace {

/// Adds the tensors of an attention, or of its gradient, to their rule.
struct AttentionRule {
  static constexpr unsigned kBatch = 0, kHead = 1, kGroup = 2, kQuery = 3, kKey = 4, kD = 5, kE = 6;

  explicit AttentionRule(AnyAttention op) : op(op) {
    for (int64_t size : op.getScoreShape())
      rule.addFactor(size);
    rule.addFactor(shapeOf(op.getKey()).back(), FactorKind::Whole);
    rule.addFactor(shapeOf(op.getValue()).back(), FactorKind::Whole);
    if (rankOf(op.getQuery()) == 4)
      heads = {{kHead, kGroup}};
    addQueryKeyValue();
  }

  TensorFactors &addStatistic() {
    rule.addTensor({kBatch, kQuery});
    rule.tensors.back().append(heads);
    return rule.tensors.back();
  }
  void addOutput() { addStatistic().push_back({kE}); }
  void addQueryKeyValue() {
    addStatistic().push_back({kD});
    rule.addTensor({kBatch, kKey, kHead, kD});
    rule.addTensor({kBatch, kKey, kHead, kE});
  }
  void addExtras() {
    for (size_t extra = 0; extra < op.getExtras().size(); ++extra)
      rule.addTensor(llvm::map_to_vector(op.getDimsOfExtra(extra),
                                         [](ScoreDim dim) { return static_cast<unsigned>(dim); }));
  }

  AnyAttention op;
  FactorRule rule;
  TensorFactors heads{{kHead}, {kGroup}};
};

} // namespace

FactorRule AttentionOp::getFactorRule() {
  AttentionRule built(*this);
  built.rule.factors[AttentionRule::kKey].kind = FactorKind::Merged;
  if (getAlibi())
    built.rule.tensors.push_back(built.heads);
  if (getPadding())
    built.rule.addTensor({AttentionRule::kBatch, AttentionRule::kKey});
  if (getLengths())
    built.rule.addTensor({AttentionRule::kBatch});
  if (getDocuments())
    built.rule.addTensor({AttentionRule::kBatch, AttentionRule::kKey});
  if (getSinks())
    built.rule.tensors.push_back(built.heads);
  built.addExtras();
  built.addOutput();
  for (size_t statistic = 0; statistic < getStatistics().size(); ++statistic)
    built.addStatistic();
  return built.rule;
}

FactorRule AttentionGradOp::getFactorRule() {
  AttentionRule built(*this);
  built.addOutput();
  for (int statistic = 0; statistic < 3; ++statistic)
    built.addStatistic();
  built.addExtras();
  built.addQueryKeyValue();
  // The queries' gradients sum over the keys, and the keys' over the groups and the queries.
  built.rule.factors[AttentionRule::kKey].kind = FactorKind::Reduced;
  built.rule.factors[AttentionRule::kGroup].kind = FactorKind::Reduced;
  built.rule.factors[AttentionRule::kQuery].kind = FactorKind::Reduced;
  return built.rule;
}

} // namespace mw
