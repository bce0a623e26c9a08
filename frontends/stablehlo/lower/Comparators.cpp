// For the keys a and b, JAX writes `a < a' or (a == a' and b < b')`. It compares floats in total
// order, after it has replaced each -0 by 0 and each NaN by the positive one.
#include "frontends/stablehlo/lower/Comparators.h"

#include "frontends/stablehlo/lower/Combiners.h"
#include "frontends/stablehlo/syntax/Attributes.h"

namespace mw::stablehlo {

/// The operands of the op that defines `scalar`, if it has this name and that many. Otherwise
/// empty.
static Values operandsOf(Value scalar, StringRef name, size_t count) {
  Operation *op = skipCopies(scalar).getDefiningOp();
  if (!op || op->getName().stripDialect() != name || op->getNumOperands() != count)
    return {};
  return llvm::map_to_vector(op->getOperands(), skipCopies);
}

static StringRef wordOf(Value scalar, StringRef name) {
  return findWord(skipCopies(scalar).getDefiningOp(), name);
}

/// The two sides of a comparison in this direction. Otherwise empty.
static Values sidesOf(Value scalar, StringRef direction) {
  Values sides = operandsOf(scalar, "compare", 2);
  return !sides.empty() && wordOf(scalar, "comparison_direction") == direction ? sides : Values();
}

static bool isPositive(Value scalar, APFloat::fltCategory category) {
  Operation *op = scalar.getDefiningOp();
  if (!op || op->getName().stripDialect() != "constant")
    return false;
  auto value = dyn_cast_if_present<DenseFPElementsAttr>(findAttribute(op, "value"));
  return value && value.isSplat() && !value.getSplatValue<APFloat>().isNegative() &&
         value.getSplatValue<APFloat>().getCategory() == category;
}

/// x, if `scalar` is `x != x ? NaN : x == 0 ? 0 : x`. Otherwise null.
static Value matchCanonicalFloat(Value scalar) {
  Values outer = operandsOf(scalar, "select", 3);
  Values inner = outer.empty() ? Values() : operandsOf(outer[2], "select", 3);
  if (inner.empty())
    return {};
  Value x = inner[2];
  Values zeroTest = sidesOf(inner[0], "EQ");
  bool mapsZeros =
      !zeroTest.empty() && zeroTest[0] == x && isPositive(zeroTest[1], APFloat::fcZero) &&
      wordOf(inner[0], "compare_type") != "TOTALORDER" && isPositive(inner[1], APFloat::fcZero);
  bool mapsNans = sidesOf(outer[0], "NE") == Values{x, x} &&
                  wordOf(outer[0], "compare_type") != "TOTALORDER" &&
                  isPositive(outer[1], APFloat::fcNaN);
  return mapsZeros && mapsNans ? x : Value();
}

/// The key of which `scalar` compares the two values in this direction.
static std::optional<SortKey> matchComparison(Value scalar, StringRef direction,
                                              Block &comparator) {
  Values sides = sidesOf(scalar, direction);
  if (sides.empty())
    return std::nullopt;
  bool isCanonical = llvm::all_of(sides, matchCanonicalFloat);
  auto lhs = dyn_cast<BlockArgument>(isCanonical ? matchCanonicalFloat(sides[0]) : sides[0]);
  auto rhs = dyn_cast<BlockArgument>(isCanonical ? matchCanonicalFloat(sides[1]) : sides[1]);
  if (!lhs || !rhs || lhs.getOwner() != &comparator || rhs.getOwner() != &comparator ||
      (lhs.getArgNumber() ^ rhs.getArgNumber()) != 1)
    return std::nullopt;
  bool isSwapped = lhs.getArgNumber() > rhs.getArgNumber();
  return SortKey{lhs.getArgNumber() / 2, direction != "EQ" && isSwapped != (direction == "GT"),
                 !isCanonical && elementOf(lhs).isFloat() &&
                     wordOf(scalar, "compare_type") == "TOTALORDER"};
}

static std::optional<SortKey> matchInequality(Value scalar, Block &comparator) {
  std::optional<SortKey> key = matchComparison(scalar, "LT", comparator);
  return key ? key : matchComparison(scalar, "GT", comparator);
}

/// If `precedes` is `key < key' or (key == key' and rest)`: the key and the rest.
static std::optional<std::pair<SortKey, Value>> matchMajorKey(Value precedes, Block &comparator) {
  Values either = operandsOf(precedes, "or", 2);
  for (size_t side : llvm::seq(either.size())) {
    std::optional<SortKey> key = matchInequality(either[side], comparator);
    Values both = key ? operandsOf(either[1 - side], "and", 2) : Values();
    for (size_t index : llvm::seq(both.size()))
      if (key && matchComparison(both[index], "EQ", comparator) ==
                     SortKey{key->operand, false, key->isTotalOrder})
        return std::pair(*key, both[1 - index]);
  }
  return std::nullopt;
}

SmallVector<SortKey> matchComparator(Region &comparator) {
  Block &block = comparator.front();
  if (block.empty() || block.back().getNumOperands() != 1)
    return {};
  SmallVector<SortKey> keys;
  Value precedes = block.back().getOperand(0);
  while (keys.size() < block.getNumArguments()) {
    if (std::optional<SortKey> last = matchInequality(precedes, block)) {
      keys.push_back(*last);
      return keys;
    }
    std::optional<std::pair<SortKey, Value>> major = matchMajorKey(precedes, block);
    if (!major)
      break;
    keys.push_back(major->first);
    precedes = major->second;
  }
  return {};
}

} // namespace mw::stablehlo
