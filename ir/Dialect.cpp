// Registers the dialect, and verifies the attributes that it puts on a function's signature.

#include "ir/Program.h"
#include "ir/Role.h"
#include "ir/State.h"
#include "ir/Types.h"
#include "ir/dialect.cpp.inc"
#include "ir/enum.cpp.inc"
#include "ir/op-interface.cpp.inc"
#include "runtime/tensors/WeightName.h"
#include "support/Spelling.h"

namespace mw {

/// A branch's condition has its type written only if that holds a sharding.
static ParseResult parseCondition(OpAsmParser &parser, OpAsmParser::UnresolvedOperand &condition,
                                  Type &type) {
  type = RankedTensorType::get({}, parser.getBuilder().getI1Type());
  return failure(parser.parseOperand(condition) ||
                 (succeeded(parser.parseOptionalColon()) && parser.parseType(type)));
}

static void printCondition(OpAsmPrinter &printer, Operation *, Value condition, Type type) {
  printer << condition;
  if (typeOf(condition).getEncoding())
    printer << " : " << type;
}

} // namespace mw

#define GET_OP_CLASSES
#include "ir/op.cpp.inc"

namespace mw {

void MWDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "ir/op.cpp.inc"
      >();
}

/// Why `attribute` cannot stand on an argument or a result of this type, or "" if it can.
static std::string signatureFault(NamedAttribute attribute, Type type, DictionaryAttr siblings) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape())
    return "needs a tensor of static shape";
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  auto rankFault = [&](size_t rank) -> std::string {
    if (rank == tensor.getShape().size())
      return "";
    return llvm::formatv("is for {0} dimensions, but the tensor has {1}", rank, tensor.getRank());
  };

  if (name == kNameAttr)
    return isa<StringAttr>(value) ? "" : "must be a string";
  if (name == kAxesAttr) {
    auto axes = dyn_cast<AxesAttr>(value);
    return axes ? rankFault(axes.getNames().size()) : "must be like #mw.axes<batch, length>";
  }
  if (name == kShardingAttr) {
    auto sharding = dyn_cast<ShardingAttr>(value);
    if (!sharding || !sharding.getNamed().partial.empty())
      return "must be like #mw.sharding<[dp], []>, and not partial";
    return rankFault(sharding.getNamed().dims.size());
  }

  if (name == kStateAttr) {
    auto kind = dyn_cast<StringAttr>(value);
    bool isKnown = kind && (kind == kOptimizerState || kind == kCacheState);
    return isKnown ? "" : R"(must be "optimizer" or "kv_cache")";
  }
  if (name == kMayCopyAttr)
    return isa<UnitAttr>(value) && siblings.contains(kUpdatesAttr)
               ? ""
               : "takes no value, and belongs beside mw.updates";
  if (name == kBufferAttr)
    return isa<UnitAttr>(value) && siblings.contains(kWeightAttr)
               ? ""
               : "takes no value, and belongs beside mw.weight";
  if (name == kRoleAttr) {
    auto role = dyn_cast<StringAttr>(value);
    if (!role || !llvm::is_contained(kDeclarableRoles, role.getValue()))
      return R"(must be "trained", "frozen" or "data")";
    if (role == "trained" && !tensor.getElementType().isFloat())
      return R"(can be "trained" only on a tensor of floats)";
    return role == "data" && siblings.contains(kWeightAttr) ? R"(cannot be "data" on a weight)"
                                                            : "";
  }
  if (name == kSlotsAttr)
    return SlotDimension::parse(value) && tensor.getElementType().isInteger()
               ? ""
               : R"(must be like ["cache.keys", 3], on a tensor of integers)";
  if (name == kUpdatesAttr)
    return "belongs on the result that is the argument's new value";

  auto numbers = dyn_cast<DenseI64ArrayAttr>(value);
  if (name == kWeightAttr) {
    auto tensorName = siblings.getAs<StringAttr>(kNameAttr);
    WeightName weight(tensorName ? tensorName.getValue() : "");
    std::optional<Shape> taken =
        numbers ? weight.shapeTakenFrom(numbers.asArrayRef().vec()) : std::nullopt;
    if (taken && weight.stackRank() <= tensor.getShape().size() &&
        elementCount(*taken) == elementCount(tensor.getShape().drop_front(weight.stackRank())))
      return "";
    return "must be the stored shape, like array<i64: 96, 64>, with the tensor's number of "
           "elements";
  }
  if (name == kRangeAttr) {
    if (numbers && (numbers.size() == 2 || numbers.size() == 3) && numbers[0] < numbers[1] &&
        tensor.getElementType().isInteger())
      return "";
    return "must be like array<i64: 0, 96>, on a tensor of integers";
  }
  if (name == kUnsignedAttr) {
    auto bits = dyn_cast<IntegerAttr>(value);
    bool isWidth = bits && bits.getType().isSignlessInteger(64) &&
                   llvm::is_contained({8, 16, 32, 64}, bits.getInt());
    if (isWidth && tensor.getElementType().isInteger(std::min<unsigned>(2 * bits.getInt(), 64)))
      return "";
    return "must be 8, 16 or 32 on integers of twice as many bits, or 64 on i64";
  }
  std::vector<std::string> known{kNameAttr.str(),    kAxesAttr.str(),     kShardingAttr.str(),
                                 kWeightAttr.str(),  kRangeAttr.str(),    kStateAttr.str(),
                                 kUpdatesAttr.str(), kUnsignedAttr.str(), kRoleAttr.str(),
                                 kSlotsAttr.str(),   kMayCopyAttr.str(),  kBufferAttr.str()};
  return "is not known" + suggestion(name, known);
}

/// Why `result` cannot update the argument that `value` names, or "" if it can.
static std::string updateFault(FunctionOpInterface function, unsigned result, Attribute value) {
  auto number = dyn_cast<IntegerAttr>(value);
  if (!number || !number.getType().isSignlessInteger(64) ||
      number.getValue().uge(function.getNumArguments()))
    return "must be the number of an argument, counted from 0";
  Type argument = function.getArgumentTypes()[number.getInt()];
  if (argument != function.getResultTypes()[result])
    return llvm::formatv("names an argument of another type, {0}", argument);
  for (unsigned earlier = 0; earlier < result; ++earlier)
    if (function.getResultAttr(earlier, kUpdatesAttr) == value)
      return llvm::formatv("names the argument that result {0} already updates", earlier);
  return "";
}

LogicalResult MWDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned index,
                                                  NamedAttribute attribute) {
  auto function = cast<FunctionOpInterface>(op);
  std::string fault =
      signatureFault(attribute, function.getArgumentTypes()[index], function.getArgAttrDict(index));
  if (fault.empty())
    return success();
  Location location = function.isExternal() ? op->getLoc() : function.getArgument(index).getLoc();
  return emitError(location) << attribute.getName() << " of argument " << index << " " << fault;
}

LogicalResult MWDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned index,
                                                     NamedAttribute attribute) {
  auto function = cast<FunctionOpInterface>(op);
  std::string fault = attribute.getName() == kUpdatesAttr
                          ? updateFault(function, index, attribute.getValue())
                          : signatureFault(attribute, function.getResultTypes()[index],
                                           function.getResultAttrDict(index));
  if (fault.empty())
    return success();
  return op->emitError() << attribute.getName() << " of result " << index << " " << fault;
}

} // namespace mw
