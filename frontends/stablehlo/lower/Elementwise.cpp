// Constants, conversions, and the ops that work on each element.
#include "frontends/stablehlo/lower/Site.h"
#include "frontends/stablehlo/lower/SpecialFunctions.h"

namespace mw::stablehlo {
namespace {

enum Kind : uint8_t { Float, Signed, Unsigned, Truth };

/// An op that is one of `arith` or `math`, whose name depends on the kind of its elements.
struct Direct {
  StringRef name;
  size_t operands;
  std::array<StringRef, 4> byKind;
};

} // namespace

constexpr Direct kDirect[] = {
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

/// Checks that there are `count` operands of one type, and gives the kind of their elements.
static Kind kindOf(const Site &site, size_t count) {
  site.require(site.operands.size() == count, "needs " + Twine(count) + " operands");
  for (size_t index = 0; index < count; ++index)
    site.require(site[index].getType() == site[0].getType(), "needs operands of one type");
  Type element = elementOf(site.op->getOperand(0));
  return element.isFloat()             ? Float
         : element.isInteger(1)        ? Truth
         : element.isUnsignedInteger() ? Unsigned
                                       : Signed;
}

static Value choose(const Site &site, Kind kind, std::array<StringRef, 4> byKind,
                    ValueRange operands) {
  site.require(!byKind[kind].empty(),
               llvm::formatv("is not supported on {0}", elementOf(site.op->getOperand(0))));
  OperationState state(site.b.getLoc(), byKind[kind], operands, operands.front().getType());
  return static_cast<OpBuilder &>(site.b).create(state)->getResult(0);
}

static unsigned widthOf(Value tensor) { return elementOf(tensor).getIntOrFloatBitWidth(); }

static RankedTensorType bitsType(TensorBuilder &b, Value tensor) {
  return typeOf(tensor).clone(b.getIntegerType(widthOf(tensor)));
}

static Value bitcast(TensorBuilder &b, Value tensor, Type element) {
  return elementOf(tensor) == element
             ? tensor
             : b.apply<arith::BitcastOp>(typeOf(tensor).clone(element), tensor);
}

static Value bitsOf(TensorBuilder &b, Value tensor) {
  return bitcast(b, tensor, bitsType(b, tensor).getElementType());
}

//===------------------------------------------------------------------------------------------===//
// Arithmetic
//===------------------------------------------------------------------------------------------===//

static std::optional<APInt> splatOf(Value integers) {
  APInt value;
  return matchPattern(integers, m_ConstantInt(&value)) ? std::optional(value) : std::nullopt;
}

/// As in XLA, an integer divided by 0 is all ones, with itself as the remainder.
static Values divide(Site &site, bool remainder) {
  Kind kind = kindOf(site, 2);
  Value result =
      remainder ? choose(site, kind, {"arith.remf", "arith.remsi", "arith.remui"}, site.operands)
                : choose(site, kind, {"arith.divf", "arith.divsi", "arith.divui"}, site.operands);
  if (std::optional<APInt> known = splatOf(site[1]); kind == Float || (known && !known->isZero()))
    return {result};
  Value byZero = remainder ? site[0] : site.b.constantLike(result, -1);
  return {site.b.select(site.b.equal(site[1], 0), byZero, result)};
}

/// A shift by the width or more leaves nothing but, if it is arithmetic, the sign.
static Values shift(Site &site, StringRef name) {
  TensorBuilder &b = site.b;
  Kind kind = kindOf(site, 2);
  site.require(kind == Signed || kind == Unsigned, "needs integers");
  if (std::optional<APInt> known = splatOf(site[1]); known && known->ult(widthOf(site[0])))
    return {choose(site, kind, {"", name, name}, site.operands)};
  Value amount = b.apply<arith::MinUIOp>(site[1], b.constantLike(site[1], widthOf(site[0]) - 1));
  Value shifted = choose(site, kind, {"", name, name}, {site[0], amount});
  return {name == "arith.shrsi" ? shifted : b.select(b.equal(amount, site[1]), shifted, 0)};
}

static Values negate(Site &site) {
  if (kindOf(site, 1) == Float)
    return {site.b.apply<arith::NegFOp>(site[0])};
  return {site.b.sub(site.b.constantLike(site[0], 0), site[0])};
}

static Values complement(Site &site) {
  return {choose(site, kindOf(site, 1), {"", "arith.xori", "arith.xori", "arith.xori"},
                 {site[0], site.b.constantLike(site[0], -1)})};
}

/// Zeros and NaN stay as they are.
static Values sign(Site &site) {
  TensorBuilder &b = site.b;
  site.require(kindOf(site, 1) <= Signed, "needs signed numbers");
  Value x = site[0], zero = b.constantLike(x, 0);
  Value negative = b.select(b.less(x, zero), b.constantLike(x, -1), x);
  return {b.select(b.less(zero, x), b.constantLike(x, 1), negative)};
}

static Values square(Site &site) {
  kindOf(site, 1);
  return {site.b.mul(site[0], site[0])};
}

/// The operands that may be of rank 0 whatever the others are.
static void spreadScalars(Site &site, ArrayRef<size_t> indices) {
  for (size_t index : indices)
    if (rankOf(site[index]) == 0)
      site.operands[index] = site.b.broadcast(site[index], shapeOf(site[1]), {});
}

static Values clamp(Site &site) {
  spreadScalars(site, {0, 2});
  Kind kind = kindOf(site, 3);
  Value raised =
      choose(site, kind, {"arith.maximumf", "arith.maxsi", "arith.maxui"}, {site[1], site[0]});
  return {choose(site, kind, {"arith.minimumf", "arith.minsi", "arith.minui"}, {raised, site[2]})};
}

static Values select(Site &site) {
  spreadScalars(site, {0});
  site.require(site[0].getType() == typeOf(site[1]).clone(site.b.getI1Type()) &&
                   site[1].getType() == site[2].getType(),
               "needs a condition of i1, and two tensors of one type");
  return {site.b.select(site[0], site[1], site[2])};
}

Value totalOrder(TensorBuilder &b, Value floats) {
  Value bits = bitsOf(b, floats);
  Value flipped = b.apply<arith::XOrIOp>(bits, b.identity(bits.getType(), Combiner::Min));
  return b.select(b.less(bits, 0), flipped, bits);
}

static Values compare(Site &site) {
  TensorBuilder &b = site.b;
  Kind kind = kindOf(site, 2);
  std::string direction = site.word("comparison_direction").lower();
  site.require(llvm::is_contained({"eq", "ne", "lt", "le", "gt", "ge"}, direction),
               "needs one of EQ, NE, LT, LE, GT and GE");
  Value lhs = site[0], rhs = site[1];
  if (kind == Float && site.word("compare_type") == "TOTALORDER") {
    lhs = totalOrder(b, lhs);
    rhs = totalOrder(b, rhs);
  } else if (kind == Float) {
    direction.insert(0, direction == "ne" ? "u" : "o");
    return {b.apply<arith::CmpFOp>(*arith::symbolizeCmpFPredicate(direction), lhs, rhs)};
  }
  if (direction != "eq" && direction != "ne")
    direction.insert(0, kind <= Signed ? "s" : "u");
  return {b.apply<arith::CmpIOp>(*arith::symbolizeCmpIPredicate(direction), lhs, rhs)};
}

//===------------------------------------------------------------------------------------------===//
// Conversions
//===------------------------------------------------------------------------------------------===//

/// As in XLA, a float beyond the integers gives the nearest of them, and NaN gives 0.
static Value saturate(TensorBuilder &b, Value floats, Type element, bool toUnsigned) {
  Value x = b.convert(floats, getAccumulatorType(elementOf(floats)));
  Type type = typeOf(x).clone(element);
  double limit = std::ldexp(1, static_cast<int>(element.getIntOrFloatBitWidth()) - !toUnsigned);
  Value raised = b.max(x, b.constantLike(x, toUnsigned ? 0 : -limit));
  Value inside =
      toUnsigned ? b.apply<arith::FPToUIOp>(type, raised) : b.apply<arith::FPToSIOp>(type, raised);
  Value highest = toUnsigned ? b.constant(type, -1) : b.identity(type, Combiner::Min);
  return b.select(b.less(x, limit), inside, b.select(b.equal(x, x), highest, 0));
}

Value convert(TensorBuilder &b, Value tensor, bool fromUnsigned, Type sourceType) {
  Type element = loweredType(sourceType).getElementType(), type = typeOf(tensor).clone(element);
  if (elementOf(tensor).isFloat() && element.isInteger() && !element.isInteger(1))
    return saturate(b, tensor, element, getElementTypeOrSelf(sourceType).isUnsignedInteger());
  if (fromUnsigned && element.isFloat())
    return b.apply<arith::UIToFPOp>(type, tensor);
  if (fromUnsigned && element.getIntOrFloatBitWidth() > widthOf(tensor))
    return b.apply<arith::ExtUIOp>(type, tensor);
  return b.convert(tensor, element);
}

static Values convertOp(Site &site) {
  site.type();
  return {convert(site.b, site[0], kindOf(site, 1) == Unsigned, site.op->getResult(0).getType())};
}

/// Between widths, the last dimension counts the narrow parts, from the least significant on.
static Values bitcastConvert(Site &site) {
  TensorBuilder &b = site.b;
  Type element = site.type().getElementType();
  unsigned from = widthOf(site[0]), to = element.getIntOrFloatBitWidth();
  site.require(from == to || std::min(from, to) > 1, "is not supported on i1");
  Value bits = bitsOf(b, site[0]);
  auto offsets = [&](Value parts, unsigned width) {
    return b.convert(b.mul(b.iota(shapeOf(parts), rankOf(parts) - 1), width), elementOf(parts));
  };
  if (from > to) {
    Numbers shape(shapeOf(bits));
    shape.push_back(from / to);
    bits = b.expand(bits, shape, std::ssize(shape) - 1);
    bits = b.convert(b.apply<arith::ShRUIOp>(bits, offsets(bits, to)), b.getIntegerType(to));
  } else if (from < to) {
    site.require(rankOf(bits) > 0 && shapeOf(bits).back() == to / from,
                 "needs a last dimension of " + Twine(to / from));
    bits = b.apply<arith::ExtUIOp>(typeOf(bits).clone(b.getIntegerType(to)), bits);
    bits = b.reduce(Reduction::Sum, b.apply<arith::ShLIOp>(bits, offsets(bits, from)),
                    typeOf(bits).getRank() - 1);
  }
  return {bitcast(b, bits, element)};
}

static Values reducePrecision(Site &site) {
  TensorBuilder &b = site.b;
  site.require(kindOf(site, 1) == Float, "needs floats");
  std::string format = site.word("format").str();
  if (format.empty())
    format = llvm::formatv("e{0}m{1}", site.numbers("exponent_bits", 1)[0],
                           site.numbers("mantissa_bits", 1)[0]);
  Type narrow = llvm::StringSwitch<Type>(format)
                    .Case("e5m10", b.getF16Type())
                    .Case("e8m7", b.getBF16Type())
                    .Case("e8m23", b.getF32Type())
                    .Case("e11m52", b.getF64Type())
                    .Default({});
  site.require(narrow != nullptr, "is supported for the formats of f16, bf16, f32 and f64 only");
  return {b.convert(b.convert(site[0], narrow), elementOf(site[0]))};
}

static Values constant(Site &site) {
  auto value = dyn_cast_if_present<DenseIntOrFPElementsAttr>(site.find("value"));
  RankedTensorType type = site.type();
  site.require(
      value && value.getType() == site.op->getResult(0).getType() &&
          !typeOf(site.op->getResult(0)).getEncoding(),
      "needs its elements as dense<...>; print the module without eliding large constants, "
      "or make them arguments");
  return {arith::ConstantOp::create(site.b, value.bitcast(type.getElementType()))};
}

//===------------------------------------------------------------------------------------------===//
// The table
//===------------------------------------------------------------------------------------------===//

static void addFloatFunctions(Lowerings &lowerings) {
  auto add = [&](StringRef name, Value (*function)(TensorBuilder &, Value)) {
    lowerings[name] = [=](Site &site) -> Values {
      site.require(kindOf(site, 1) == Float, "needs floats");
      return {function(site.b, site[0])};
    };
  };
  add("stablehlo.logistic", [](TensorBuilder &b, Value x) {
    return b.div(b.constantLike(x, 1), b.add(b.apply<math::ExpOp>(b.apply<arith::NegFOp>(x)), 1));
  });
  add("stablehlo.is_finite",
      [](TensorBuilder &b, Value x) { return b.apply<math::IsFiniteOp>(x); });
  add("chlo.is_inf", [](TensorBuilder &b, Value x) { return b.apply<math::IsInfOp>(x); });
  add("chlo.is_pos_inf", [](TensorBuilder &b, Value x) { return b.equal(x, HUGE_VAL); });
  add("chlo.is_neg_inf", [](TensorBuilder &b, Value x) { return b.equal(x, -HUGE_VAL); });
  add("chlo.erf_inv", inverseErf);
  add("chlo.lgamma", logGamma);
  add("chlo.digamma", digamma);
  lowerings["chlo.next_after"] = [](Site &site) -> Values {
    site.require(kindOf(site, 2) == Float, "needs floats");
    return {nextAfter(site.b, site[0], site[1])};
  };
}

void addElementwise(Lowerings &lowerings) {
  for (const Direct &direct : kDirect)
    lowerings[direct.name] = [&](Site &site) -> Values {
      return {choose(site, kindOf(site, direct.operands), direct.byKind, site.operands)};
    };
  addFloatFunctions(lowerings);
  lowerings["stablehlo.bitcast_convert"] = bitcastConvert;
  lowerings["stablehlo.clamp"] = clamp;
  lowerings["stablehlo.compare"] = compare;
  lowerings["stablehlo.constant"] = lowerings["chlo.constant"] = lowerings["sdy.constant"] =
      constant;
  lowerings["stablehlo.convert"] = convertOp;
  lowerings["stablehlo.divide"] = [](Site &site) { return divide(site, /*remainder=*/false); };
  lowerings["stablehlo.negate"] = negate;
  lowerings["stablehlo.not"] = complement;
  lowerings["stablehlo.reduce_precision"] = reducePrecision;
  lowerings["stablehlo.remainder"] = [](Site &site) { return divide(site, /*remainder=*/true); };
  lowerings["stablehlo.select"] = select;
  lowerings["stablehlo.shift_left"] = [](Site &site) { return shift(site, "arith.shli"); };
  lowerings["stablehlo.shift_right_arithmetic"] = [](Site &site) {
    return shift(site, "arith.shrsi");
  };
  lowerings["stablehlo.shift_right_logical"] = [](Site &site) {
    return shift(site, "arith.shrui");
  };
  lowerings["stablehlo.sign"] = sign;
  lowerings["chlo.square"] = square;

  // jax.export keeps these functions of CHLO as custom calls.
  for (StringRef name : {"acos", "acosh", "asin", "asinh", "atanh", "cosh", "erf", "sinh", "tan"})
    lowerings["stablehlo.custom_call @mhlo." + name.str()] = lowerings.at("chlo." + name.str());
}

} // namespace mw::stablehlo
