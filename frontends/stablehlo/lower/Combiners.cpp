#include "frontends/stablehlo/lower/Combiners.h"

#include "frontends/stablehlo/lower/Lowerings.h"

namespace mw::stablehlo {

static bool isCopy(Operation *op) {
  static constexpr StringRef kCopies[] = {"sdy.reshard", "sdy.sharding_constraint",
                                          "stablehlo.broadcast_in_dim", "stablehlo.convert",
                                          "stablehlo.custom_call @Sharding"};
  return op && op->getNumOperands() == 1 &&
         llvm::equal(op->getOperandTypes(), op->getResultTypes()) &&
         llvm::is_contained(kCopies, kindOf(op));
}

Value skipCopies(Value scalar) {
  // The source is not verified, and a copy may be its own operand.
  for (Operation *op = scalar.getDefiningOp(); isCopy(op);) {
    Operation *user = std::exchange(op, op->getOperand(0).getDefiningOp());
    if (op && op->getBlock() == user->getBlock() && !op->isBeforeInBlock(user))
      break;
    scalar = user->getOperand(0);
  }
  return scalar;
}

std::string spellRegion(Region &region) {
  DenseMap<Value, size_t> numbers;
  auto number = [&](Value value) {
    return numbers.try_emplace(value, numbers.size()).first->second;
  };
  llvm::for_each(region.getArguments(), number);
  std::vector<std::string> ops;
  for (Operation &op : region.front()) {
    if (isCopy(&op))
      continue;
    StringRef name = op.getName().stripDialect();
    ops.emplace_back(name == "compare" ? findWord(&op, "comparison_direction") : name);
    for (Value operand : op.getOperands())
      ops.back() += " " + std::to_string(number(skipCopies(operand)));
    llvm::for_each(op.getResults(), number);
  }
  return llvm::join(ops, ", ");
}

/// The short name of the one op that the region applies to its two scalars, in either order, or "".
static std::string soleOpOf(Region &region) {
  std::string text = spellRegion(region);
  StringRef name = text;
  bool isSole = name.consume_back(" 0 1, return 2") || name.consume_back(" 1 0, return 2");
  return isSole && region.getNumArguments() == 2 ? name.str() : "";
}

std::optional<Reduction> reductionOf(Region &region) {
  std::string name = soleOpOf(region);
  if (name.empty())
    return std::nullopt;
  bool isBoolean = elementOf(region.getArgument(0)).isInteger(1);
  bool isSigned = !isUnsigned(region.getArgument(0));
  if (name == "add")
    return isBoolean ? Reduction::Max : Reduction::Sum;
  if ((name == "maximum" && isSigned) || (name == "or" && isBoolean))
    return Reduction::Max;
  if ((name == "minimum" && isSigned) || ((name == "and" || name == "multiply") && isBoolean))
    return Reduction::Min;
  return std::nullopt;
}

Values applyCombiner(const OpSite &site, Region &region, ValueRange lhs, ValueRange rhs) {
  Values arguments(lhs);
  llvm::append_range(arguments, rhs);
  Values results = site.importer.mapRegion(region, arguments);
  site.require(llvm::equal(ValueRange(results).getTypes(), lhs.getTypes()),
               "needs a region that returns what its results hold");
  return results;
}

Values scatterByCombiner(const OpSite &site, Region &region, ValueRange tables,
                         const Lookup &lookup, ValueRange entries, bool areUnique) {
  TensorBuilder &b = site.b;
  std::string body = tables.size() == 1 ? spellRegion(region) : "";
  if (std::optional<Reduction> reduction = reductionOf(region);
      !body.empty() && (reduction || body == "return 1"))
    return {scatter(b, tables[0], lookup, entries[0], reduction)};
  if (body == "subtract 0 1, return 2")
    return {scatter(b, tables[0], lookup, b.mul(entries[0], -1), Reduction::Sum)};

  auto combine = [&](ValueRange lhs, ValueRange rhs) {
    return applyCombiner(site, region, lhs, rhs);
  };
  // Repeated indices take a loop, which has no gradient. A product can keep its table out of it.
  if (!areUnique && !body.empty() && soleOpOf(region) == "multiply") {
    Values factors =
        scatterInOrder(b, b.constantLike(tables[0], 1), lookup, entries, combine, areUnique);
    return {b.mul(tables[0], factors[0])};
  }
  return scatterInOrder(b, tables, lookup, entries, combine, areUnique);
}

} // namespace mw::stablehlo
