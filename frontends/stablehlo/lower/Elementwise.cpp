// Arithmetic, comparisons and functions of each element.
#include "frontends/lowering/FloatBits.h"
#include "frontends/stablehlo/lower/Lowerings.h"
#include "frontends/stablehlo/lower/SpecialFunctions.h"

namespace mw::stablehlo {
namespace {

/// An op that is one of `arith` or `math`, with that op's name for each `ElementKind`.
struct DirectLowering {
  StringRef name;
  size_t operands;
  std::array<StringRef, 4> byKind;
};

} // namespace

constexpr DirectLowering kDirect[] = {
    {"stablehlo.abs", 1, {"math.absf", "math.absi"}},
    {"stablehlo.add", 2, {"arith.addf", "arith.addi", "arith.addi", "arith.ori"}},
    {"stablehlo.and", 2, {"", "arith.andi", "arith.andi", "arith.andi"}},
    {"stablehlo.atan2", 2, {"math.atan2"}},
    {"stablehlo.cbrt", 1, {"math.cbrt"}},
    {"stablehlo.ceil", 1, {"math.ceil"}},
    {"stablehlo.cosine", 1, {"math.cos"}},
    {"stablehlo.count_leading_zeros", 1, {"", "math.ctlz", "math.ctlz"}},
    {"stablehlo.exponential", 1, {"math.exp"}},
    {"stablehlo.exponential_minus_one", 1, {"math.expm1"}},
    {"stablehlo.floor", 1, {"math.floor"}},
    {"stablehlo.log", 1, {"math.log"}},
    {"stablehlo.log_plus_one", 1, {"math.log1p"}},
    {"stablehlo.maximum", 2, {"arith.maximumf", "arith.maxsi", "arith.maxui", "arith.ori"}},
    {"stablehlo.minimum", 2, {"arith.minimumf", "arith.minsi", "arith.minui", "arith.andi"}},
    {"stablehlo.multiply", 2, {"arith.mulf", "arith.muli", "arith.muli", "arith.andi"}},
    {"stablehlo.or", 2, {"", "arith.ori", "arith.ori", "arith.ori"}},
    {"stablehlo.popcnt", 1, {"", "math.ctpop", "math.ctpop"}},
    {"stablehlo.power", 2, {"math.powf", "math.ipowi"}},
    {"stablehlo.round_nearest_afz", 1, {"math.round"}},
    {"stablehlo.round_nearest_even", 1, {"math.roundeven"}},
    {"stablehlo.rsqrt", 1, {"math.rsqrt"}},
    {"stablehlo.sine", 1, {"math.sin"}},
    {"stablehlo.sqrt", 1, {"math.sqrt"}},
    {"stablehlo.subtract", 2, {"arith.subf", "arith.subi", "arith.subi"}},
    {"stablehlo.tan", 1, {"math.tan"}},
    {"stablehlo.tanh", 1, {"math.tanh"}},
    {"stablehlo.xor", 2, {"", "arith.xori", "arith.xori", "arith.xori"}},
    {"chlo.acos", 1, {"math.acos"}},
    {"chlo.acosh", 1, {"math.acosh"}},
    {"chlo.asin", 1, {"math.asin"}},
    {"chlo.asinh", 1, {"math.asinh"}},
    {"chlo.atan", 1, {"math.atan"}},
    {"chlo.atanh", 1, {"math.atanh"}},
    {"chlo.cosh", 1, {"math.cosh"}},
    {"chlo.erf", 1, {"math.erf"}},
    {"chlo.erfc", 1, {"math.erfc"}},
    {"chlo.sinh", 1, {"math.sinh"}},
    {"chlo.tan", 1, {"math.tan"}}};

static Value choose(const OpSite &site, ElementKind kind, std::array<StringRef, 4> byKind,
                    ValueRange operands) {
  StringRef name = byKind[llvm::to_underlying(kind)];
  site.require(!name.empty(),
               llvm::formatv("is not supported on {0}", elementOf(site.op->getOperand(0))));
  OperationState state(site.b.getLoc(), name, operands, operands.front().getType());
  return static_cast<OpBuilder &>(site.b).create(state)->getResult(0);
}

//===------------------------------------------------------------------------------------------===//
// Arithmetic
//===------------------------------------------------------------------------------------------===//

static std::optional<APInt> splatOf(Value integers) {
  APInt value;
  return matchPattern(integers, m_ConstantInt(&value)) ? std::optional(value) : std::nullopt;
}

/// As in XLA, an integer divided by 0 is all ones, with itself as the remainder.
static Values divide(OpSite &site, bool remainder) {
  ElementKind kind = site.elementKind(2);
  Value result =
      remainder ? choose(site, kind, {"arith.remf", "arith.remsi", "arith.remui"}, site.operands)
                : choose(site, kind, {"arith.divf", "arith.divsi", "arith.divui"}, site.operands);
  if (std::optional<APInt> known = splatOf(site[1]);
      kind == ElementKind::Float || (known && !known->isZero()))
    return {result};
  Value byZero = remainder ? site[0] : site.b.constantLike(result, -1);
  return {site.b.select(site.b.equal(site[1], 0), byZero, result)};
}

/// A shift by the width or more leaves nothing but, if it is arithmetic, the sign.
static Values shift(OpSite &site, StringRef name) {
  TensorBuilder &b = site.b;
  ElementKind kind = site.elementKind(2);
  site.require(kind == ElementKind::Signed || kind == ElementKind::Unsigned, "needs integers");
  if (std::optional<APInt> known = splatOf(site[1]); known && known->ult(bitWidthOf(site[0])))
    return {choose(site, kind, {"", name, name}, site.operands)};
  Value amount = b.apply<arith::MinUIOp>(site[1], b.constantLike(site[1], bitWidthOf(site[0]) - 1));
  Value shifted = choose(site, kind, {"", name, name}, {site[0], amount});
  return {name == "arith.shrsi" ? shifted : b.select(b.equal(amount, site[1]), shifted, 0)};
}

static Values negate(OpSite &site) {
  site.elementKind(1); // Checks the operand count.
  return {site.b.negate(site[0])};
}

static Values complement(OpSite &site) {
  return {choose(site, site.elementKind(1), {"", "arith.xori", "arith.xori", "arith.xori"},
                 {site[0], site.b.constantLike(site[0], -1)})};
}

/// Zeros and NaN stay as they are.
static Values sign(OpSite &site) {
  TensorBuilder &b = site.b;
  site.require(site.elementKind(1) <= ElementKind::Signed, "needs signed numbers");
  Value x = elementOf(site[0]).isFloat() ? b.apply<StopGradientOp>(site[0]) : site[0];
  Value zero = b.constantLike(x, 0);
  Value negative = b.select(b.less(x, zero), b.constantLike(x, -1), x);
  return {b.select(b.less(zero, x), b.constantLike(x, 1), negative)};
}

static Values square(OpSite &site) {
  site.elementKind(1);
  return {site.b.mul(site[0], site[0])};
}

/// The operands that may be of rank 0 whatever the others are.
static void spreadScalars(OpSite &site, ArrayRef<size_t> indices) {
  for (size_t index : indices)
    if (rankOf(site[index]) == 0)
      site.operands[index] = site.b.broadcast(site[index], shapeOf(site[1]), {});
}

static Values clamp(OpSite &site) {
  spreadScalars(site, {0, 2});
  ElementKind kind = site.elementKind(3);
  Value raised =
      choose(site, kind, {"arith.maximumf", "arith.maxsi", "arith.maxui"}, {site[1], site[0]});
  return {choose(site, kind, {"arith.minimumf", "arith.minsi", "arith.minui"}, {raised, site[2]})};
}

static Values select(OpSite &site) {
  spreadScalars(site, {0});
  site.require(site[0].getType() == typeOf(site[1]).clone(site.b.getI1Type()) &&
                   site[1].getType() == site[2].getType(),
               "needs a condition of i1, and two tensors of one type");
  return {site.b.select(site[0], site[1], site[2])};
}

static Values compare(OpSite &site) {
  TensorBuilder &b = site.b;
  ElementKind kind = site.elementKind(2);
  std::string direction = site.word("comparison_direction").lower();
  site.require(llvm::is_contained({"eq", "ne", "lt", "le", "gt", "ge"}, direction),
               "needs one of EQ, NE, LT, LE, GT and GE");
  Value lhs = site[0], rhs = site[1];
  if (kind == ElementKind::Float && site.word("compare_type") == "TOTALORDER") {
    lhs = totalOrder(b, lhs);
    rhs = totalOrder(b, rhs);
  } else if (kind == ElementKind::Float) {
    direction.insert(0, direction == "ne" ? "u" : "o");
    return {b.apply<arith::CmpFOp>(*arith::symbolizeCmpFPredicate(direction), lhs, rhs)};
  }
  if (direction != "eq" && direction != "ne")
    direction.insert(0, kind <= ElementKind::Signed ? "s" : "u");
  return {b.apply<arith::CmpIOp>(*arith::symbolizeCmpIPredicate(direction), lhs, rhs)};
}

//===------------------------------------------------------------------------------------------===//
// The table
//===------------------------------------------------------------------------------------------===//

static void addFloatFunctions(Lowerings &lowerings) {
  auto add = [&](StringRef name, Value (*function)(TensorBuilder &, Value)) {
    lowerings[name] = [=](OpSite &site) -> Values {
      site.require(site.elementKind(1) == ElementKind::Float, "needs floats");
      return {function(site.b, site[0])};
    };
  };
  add("stablehlo.logistic", [](TensorBuilder &b, Value x) { return b.apply<LogisticOp>(x); });
  add("stablehlo.is_finite",
      [](TensorBuilder &b, Value x) { return b.apply<math::IsFiniteOp>(x); });
  add("chlo.is_inf", [](TensorBuilder &b, Value x) { return b.apply<math::IsInfOp>(x); });
  add("chlo.is_pos_inf", [](TensorBuilder &b, Value x) { return b.equal(x, HUGE_VAL); });
  add("chlo.is_neg_inf", [](TensorBuilder &b, Value x) { return b.equal(x, -HUGE_VAL); });
  add("chlo.erf_inv", inverseErf);
  add("chlo.lgamma", logGamma);
  add("chlo.digamma", digamma);
  lowerings["chlo.next_after"] = [](OpSite &site) -> Values {
    site.require(site.elementKind(2) == ElementKind::Float, "needs floats");
    return {nextAfter(site.b, site[0], site[1])};
  };
}

void addElementwise(Lowerings &lowerings) {
  for (const DirectLowering &direct : kDirect)
    lowerings[direct.name] = [&](OpSite &site) -> Values {
      return {choose(site, site.elementKind(direct.operands), direct.byKind, site.operands)};
    };
  addFloatFunctions(lowerings);
  lowerings["stablehlo.clamp"] = clamp;
  lowerings["stablehlo.compare"] = compare;
  lowerings["stablehlo.divide"] = [](OpSite &site) { return divide(site, /*remainder=*/false); };
  lowerings["stablehlo.negate"] = negate;
  lowerings["stablehlo.not"] = complement;
  lowerings["stablehlo.remainder"] = [](OpSite &site) { return divide(site, /*remainder=*/true); };
  lowerings["stablehlo.select"] = select;
  lowerings["stablehlo.shift_left"] = [](OpSite &site) { return shift(site, "arith.shli"); };
  lowerings["stablehlo.shift_right_arithmetic"] = [](OpSite &site) {
    return shift(site, "arith.shrsi");
  };
  lowerings["stablehlo.shift_right_logical"] = [](OpSite &site) {
    return shift(site, "arith.shrui");
  };
  lowerings["stablehlo.sign"] = sign;
  lowerings["chlo.square"] = square;

  // jax.export keeps these functions of CHLO as custom calls.
  for (StringRef name : {"acos", "acosh", "asin", "asinh", "atanh", "cosh", "erf", "sinh", "tan"})
    lowerings["stablehlo.custom_call @mhlo." + name.str()] = lowerings.at("chlo." + name.str());
}

} // namespace mw::stablehlo
