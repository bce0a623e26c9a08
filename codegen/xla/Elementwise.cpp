// `arith` and `math` in StableHLO and CHLO. There, a signless integer is signed, but an i1 is
// unsigned.
#include "codegen/xla/Ops.h"

#include "llvm/ADT/StringMap.h"

#include <numbers>

namespace mw::xla {

static const llvm::StringMap<StringRef> &renamedOps() {
  static const llvm::StringMap<StringRef> names{{"addf", "add"},
                                                {"addi", "add"},
                                                {"subf", "subtract"},
                                                {"subi", "subtract"},
                                                {"mulf", "multiply"},
                                                {"muli", "multiply"},
                                                {"divf", "divide"},
                                                {"divsi", "divide"},
                                                {"remf", "remainder"},
                                                {"remsi", "remainder"},
                                                {"negf", "negate"},
                                                {"andi", "and"},
                                                {"ori", "or"},
                                                {"xori", "xor"},
                                                {"maximumf", "maximum"},
                                                {"maxsi", "maximum"},
                                                {"minimumf", "minimum"},
                                                {"minsi", "minimum"},
                                                {"shli", "shift_left"},
                                                {"shrsi", "shift_right_arithmetic"},
                                                {"shrui", "shift_right_logical"},
                                                {"select", "select"},
                                                {"absf", "abs"},
                                                {"absi", "abs"},
                                                {"atan2", "atan2"},
                                                {"cbrt", "cbrt"},
                                                {"ceil", "ceil"},
                                                {"floor", "floor"},
                                                {"cos", "cosine"},
                                                {"sin", "sine"},
                                                {"tan", "tan"},
                                                {"tanh", "tanh"},
                                                {"exp", "exponential"},
                                                {"expm1", "exponential_minus_one"},
                                                {"log", "log"},
                                                {"log1p", "log_plus_one"},
                                                {"powf", "power"},
                                                {"ipowi", "power"},
                                                {"round", "round_nearest_afz"},
                                                {"roundeven", "round_nearest_even"},
                                                {"rsqrt", "rsqrt"},
                                                {"sqrt", "sqrt"},
                                                {"ctlz", "count_leading_zeros"},
                                                {"ctpop", "popcnt"},
                                                {"acos", "chlo.acos"},
                                                {"acosh", "chlo.acosh"},
                                                {"asin", "chlo.asin"},
                                                {"asinh", "chlo.asinh"},
                                                {"atan", "chlo.atan"},
                                                {"atanh", "chlo.atanh"},
                                                {"cosh", "chlo.cosh"},
                                                {"sinh", "chlo.sinh"},
                                                {"erf", "chlo.erf"},
                                                {"erfc", "chlo.erfc"}};
  return names;
}

namespace {

class ElementwiseWriter {
public:
  ElementwiseWriter(Writer &w, Operation *op, const Tensors &x)
      : w(w), op(op), x(x), result(elementOf(op->getResult(0))) {}

  Tensor write() {
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      auto elements = dyn_cast<DenseElementsAttr>(constant.getValue());
      return w.constant(elements ? elements
                                 : DenseElementsAttr::get(RankedTensorType::get({}, result),
                                                          Attribute(constant.getValue())));
    }
    if (x[0].element().isInteger(1) && !isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp,
                                            arith::SelectOp, arith::ExtUIOp, arith::UIToFPOp>(op))
      return writeOnBits();
    if (StringRef name = renamedOps().lookup(op->getName().stripDialect()); !name.empty())
      return w.apply(name, x);
    if (Tensor converted = writeConversion())
      return converted;
    return x[0].element().isFloat() ? writeOnFloats() : writeOnIntegers();
  }

private:
  /// As i8s of 0 and -1, which both signed and unsigned ops order as they do the bits.
  Tensor writeOnBits() {
    Tensors bytes;
    for (const Tensor &bit : x)
      bytes.push_back(w.apply("negate", w.convert(bit, w.types.getI8Type())));
    return narrowed(ElementwiseWriter(w, op, bytes).write());
  }

  Tensor narrowed(const Tensor &value) {
    bool keepsLowestBit = result.isInteger(1) && !value.element().isInteger(1);
    return w.convert(keepsLowestBit ? w.both(value, w.like(value, 1)) : value, result);
  }

  Type unsignedLike(Type integer) {
    return w.types.getIntegerType(integer.getIntOrFloatBitWidth(), /*isSigned=*/false);
  }
  Tensor asUnsigned(const Tensor &value) {
    return value.element().isInteger(1) ? value : w.bitcast(value, unsignedLike(value.element()));
  }
  Tensor onUnsigned(StringRef name) {
    return w.bitcast(w.apply(name, {asUnsigned(x[0]), asUnsigned(x[1])}), x[0].element());
  }
  Tensor isNan(const Tensor &value) { return w.compare("NE", value, value); }
  Tensor either(const Tensor &one, const Tensor &other) { return w.apply("or", {one, other}); }

  Tensor writeConversion() {
    return llvm::TypeSwitch<Operation *, Tensor>(op)
        .Case<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp, arith::SIToFPOp>(
            [&](auto) { return w.convert(x[0], result); })
        .Case<arith::ExtUIOp, arith::UIToFPOp>(
            [&](auto) { return w.convert(asUnsigned(x[0]), result); })
        .Case([&](arith::TruncIOp) { return narrowed(x[0]); })
        .Case([&](arith::FPToSIOp) { return w.convert(x[0], result); })
        .Case([&](arith::FPToUIOp) {
          return result.isInteger(1) ? w.convert(x[0], result)
                                     : w.bitcast(w.convert(x[0], unsignedLike(result)), result);
        })
        .Case([&](arith::BitcastOp) { return w.bitcast(x[0], result); })
        .Default([](Operation *) { return Tensor(); });
  }

  Tensor compareFloats(StringRef predicate) {
    if (predicate == "true" || predicate == "false")
      return w.broadcast(w.constant({}, result, predicate == "true" ? 1 : 0), x[0].shape());
    if (predicate == "une" ||
        (predicate.starts_with("o") && predicate != "one" && predicate != "ord"))
      return w.compare(predicate.drop_front().upper(), x[0], x[1]);
    if (predicate == "one")
      return either(w.compare("LT", x[0], x[1]), w.compare("GT", x[0], x[1]));
    Tensor isUnordered = either(isNan(x[0]), isNan(x[1]));
    if (predicate == "ord" || predicate == "uno")
      return predicate == "ord" ? w.apply("not", isUnordered) : isUnordered;
    return either(isUnordered, w.compare(predicate.drop_front().upper(), x[0], x[1]));
  }

  Tensor writeOnFloats() {
    auto ignoringNan = [&](StringRef name) {
      return w.select(isNan(x[0]), x[1], w.select(isNan(x[1]), x[0], w.apply(name, x)));
    };
    auto logarithm = [&](double ofBase) {
      Tensor natural = w.apply("log", w.convert(x[0], getAccumulatorType(result)));
      return w.convert(w.div(natural, w.like(natural, ofBase)), result);
    };
    return llvm::TypeSwitch<Operation *, Tensor>(op)
        .Case([&](arith::CmpFOp compare) {
          return compareFloats(stringifyEnum(compare.getPredicate()));
        })
        .Case([&](arith::MaxNumFOp) { return ignoringNan("maximum"); })
        .Case([&](arith::MinNumFOp) { return ignoringNan("minimum"); })
        .Case([&](math::ClampFOp) { return w.apply("clamp", {x[1], x[0], x[2]}); })
        .Case([&](math::FmaOp) { return w.add(w.mul(x[0], x[1]), x[2]); })
        .Case([&](math::FPowIOp) { return w.apply("power", {x[0], w.convert(x[1], result)}); })
        .Case([&](math::Exp2Op) { return w.apply("power", {w.like(x[0], 2), x[0]}); })
        .Case([&](math::Log2Op) { return logarithm(std::numbers::ln2); })
        .Case([&](math::Log10Op) { return logarithm(std::numbers::ln10); })
        .Case([&](math::TruncOp) {
          return w.select(w.compare("LT", x[0], w.like(x[0], 0)), w.apply("ceil", x),
                          w.apply("floor", x));
        })
        .Case([&](math::CopySignOp) {
          Tensor bits = w.bitcast(x[1], w.types.getIntegerType(result.getIntOrFloatBitWidth())),
                 size = w.apply("abs", x[0]);
          return w.select(w.compare("LT", bits, w.like(bits, 0)), w.apply("negate", size), size);
        })
        .Case([&](math::IsNaNOp) { return isNan(x[0]); })
        .Case([&](math::IsInfOp) {
          return w.compare("EQ", w.apply("abs", x), w.like(x[0], HUGE_VAL));
        })
        .Case([&](math::IsFiniteOp) { return w.op("is_finite", x, x[0].typeWith(result)); })
        .Default([](Operation *) { return Tensor(); });
  }

  /// The truncated quotient, moved by `step` where there is a remainder and the signs are alike or
  /// not.
  Tensor roundedQuotient(StringRef signs, int step) {
    Tensor zero = w.like(x[0], 0), quotient = w.div(x[0], x[1]);
    Tensor moves =
        w.both(w.compare("NE", w.apply("remainder", x), zero),
               w.compare(signs, w.compare("LT", x[0], zero), w.compare("LT", x[1], zero)));
    return w.select(moves, w.add(quotient, w.like(quotient, step)), quotient);
  }

  Tensor writeOnIntegers() {
    return llvm::TypeSwitch<Operation *, Tensor>(op)
        .Case([&](arith::CmpIOp compare) {
          StringRef predicate = stringifyEnum(compare.getPredicate());
          std::string direction = predicate.take_back(2).upper();
          return predicate.starts_with("u")
                     ? w.compare(direction, asUnsigned(x[0]), asUnsigned(x[1]))
                     : w.compare(direction, x[0], x[1]);
        })
        .Case([&](arith::DivUIOp) { return onUnsigned("divide"); })
        .Case([&](arith::RemUIOp) { return onUnsigned("remainder"); })
        .Case([&](arith::MaxUIOp) { return onUnsigned("maximum"); })
        .Case([&](arith::MinUIOp) { return onUnsigned("minimum"); })
        .Case([&](arith::FloorDivSIOp) { return roundedQuotient("NE", -1); })
        .Case([&](arith::CeilDivSIOp) { return roundedQuotient("EQ", 1); })
        .Case([&](arith::CeilDivUIOp) {
          return w.add(
              onUnsigned("divide"),
              w.convert(w.compare("NE", onUnsigned("remainder"), w.like(x[0], 0)), x[0].element()));
        })
        .Case([&](math::CountTrailingZerosOp) {
          return w.apply("popcnt", w.both(w.apply("not", x), w.sub(x[0], w.like(x[0], 1))));
        })
        .Default([](Operation *) { return Tensor(); });
  }

  Writer &w;
  Operation *op;
  const Tensors &x;
  Type result;
};

} // namespace

Tensor writeElementwise(Writer &w, Operation *op, const Tensors &operands) {
  return ElementwiseWriter(w, op, operands).write();
}

} // namespace mw::xla
