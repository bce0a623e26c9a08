// Most ops carry over to vectors as they are. This file deals with those that could trap, that LLVM
// would hand to its support library, or that it lacks.
#include "codegen/cpu/emit/ScalarOps.h"

#include "codegen/cpu/emit/Elements.h"
#include "codegen/cpu/emit/Transcendentals.h"

namespace mw::cpu {

static Expr constantOf(Builder &b, arith::ConstantOp op) {
  Type held = heldType(op.getType());
  if (auto real = dyn_cast<FloatAttr>(op.getValue()))
    return b.as(held, real.getValueAsDouble());
  return b.as(held, cast<IntegerAttr>(op.getValue()).getValue().getSExtValue());
}

static Expr smallestSigned(Expr like) {
  return APInt::getSignedMinValue(like.element().getIntOrFloatBitWidth()).getSExtValue();
}

/// Replaces each divisor on which the machine would trap by 1.
static Expr safeDivisor(Expr dividend, Expr divisor, bool isSigned) {
  Expr traps = divisor == 0;
  if (isSigned)
    traps = traps | ((divisor == -1) & (dividend == smallestSigned(dividend)));
  return select(traps, 1, divisor);
}

/// The signed quotient, rounded up or down.
static Expr roundedQuotient(Expr dividend, Expr divisor, bool up) {
  Expr quotient = dividend.builder().create<arith::DivSIOp>(dividend.value(), divisor.value());
  Expr inexact = quotient * divisor != dividend;
  Expr negative = (dividend ^ divisor) < 0;
  return up ? select(inexact & ~negative, quotient + 1, quotient)
            : select(inexact & negative, quotient - 1, quotient);
}

static Expr integerPower(Expr base, Expr exponent) {
  Builder &b = base.builder();
  Variable result = b.variable(base.type(), 1), square = b.variable(base.type(), base);
  Variable bits = b.variable(exponent.type(), exponent);
  b.loop(exponent.element().getIntOrFloatBitWidth(), [&](Expr) {
    result.set(select((bits.get() & 1) != 0, result.get() * square.get(), result.get()));
    square.set(square.get() * square.get());
    bits.set(bits.get() >> 1);
  });
  return select((exponent < 0) & (base != 1) & (base != -1), 0, result.get());
}

static Expr isNormal(Expr x, Type element) {
  APFloat smallest = APFloat::getSmallestNormalized(cast<FloatType>(element).getFloatSemantics());
  return (abs(x) >= smallest.convertToDouble()) & (abs(x) < kInfinity);
}

/// Empty unless the C library has the op under the same name.
static StringRef libmName(Operation *op) {
  if (isa<math::AcosOp, math::AcoshOp, math::AsinOp, math::AsinhOp, math::AtanOp, math::Atan2Op,
          math::AtanhOp, math::CbrtOp, math::CoshOp, math::ErfcOp, math::Exp2Op, math::ExpM1Op,
          math::Log10Op, math::Log1pOp, math::Log2Op, math::SinhOp, math::TanOp>(op))
    return op->getName().stripDialect();
  return "";
}

/// Empty for an op that LLVM takes as it is.
static Expr expand(Operation *op, ArrayRef<Expr> x) {
  if (StringRef name = libmName(op); !name.empty())
    return callLibm(name, x);
  Type source = op->getOperand(0).getType(), result = op->getResult(0).getType();
  return TypeSwitch<Operation *, Expr>(op)
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) { return x[0]; })
      .Case([&](arith::BitcastOp) {
        return fromStored(bitcast(toStored(x[0], source), storedType(result)), result);
      })
      .Case([&](arith::CeilDivSIOp) { return roundedQuotient(x[0], x[1], /*up=*/true); })
      .Case([&](arith::FloorDivSIOp) { return roundedQuotient(x[0], x[1], /*up=*/false); })
      .Case([&](arith::CeilDivUIOp) { return select(x[0] == 0, 0, (x[0] - 1) / x[1] + 1); })
      .Case([&](math::ExpOp) { return exp(x[0]); })
      .Case([&](math::LogOp) { return log(x[0]); })
      .Case([&](math::TanhOp) { return tanh(x[0]); })
      .Case([&](math::ErfOp) { return erf(x[0]); })
      .Case([&](math::SinOp) { return sin(x[0]); })
      .Case([&](math::CosOp) { return cos(x[0]); })
      .Case([&](math::PowFOp) { return callLibm("pow", x); })
      .Case([&](math::FPowIOp) {
        Type f64 = x[0].builder().f64;
        return callLibm("pow", {convert(x[0], f64), convert(x[1], f64)});
      })
      .Case([&](math::IPowIOp) { return integerPower(x[0], x[1]); })
      .Case([&](math::ClampFOp) { return min(x[2], max(x[1], x[0])); })
      .Case([&](math::IsNaNOp) { return isNan(x[0]); })
      .Case([&](math::IsInfOp) { return abs(x[0]) == kInfinity; })
      .Case([&](math::IsFiniteOp) { return abs(x[0]) < kInfinity; })
      .Case([&](math::IsNormalOp) { return isNormal(x[0], source); })
      .Default([](Operation *) { return Expr(); });
}

/// The result, before a float is rounded to its type.
static Expr compute(Builder &b, Operation *op, MutableArrayRef<Expr> x) {
  if (isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp>(op))
    x[1] = safeDivisor(x[0], x[1], /*isSigned=*/true);
  if (isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    x[1] = safeDivisor(x[0], x[1], /*isSigned=*/false);

  if (Expr expanded = expand(op, x))
    return expanded;
  Expr result = b.createLike(op, x, vectorOf(heldType(op->getResult(0).getType()), x[0].lanes()));
  bool mayBePoison =
      isa<arith::FPToSIOp, arith::FPToUIOp, arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op);
  return mayBePoison ? b.freeze(result) : result;
}

/// Whether the op's result needs no rounding, whatever its operands.
static bool isExact(Operation *op) {
  return isa<arith::SelectOp, arith::NegFOp, arith::BitcastOp, arith::MaximumFOp, arith::MinimumFOp,
             arith::MaxNumFOp, arith::MinNumFOp, math::AbsFOp, math::CopySignOp>(op);
}

Expr applyScalarOp(Builder &b, Operation *op, SmallVector<Expr> operands) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return constantOf(b, constant);

  int lanes = 1;
  for (Expr operand : operands)
    lanes = std::max(lanes, operand.lanes());
  for (Expr &operand : operands)
    operand = b.as(vectorOf(operand.element(), lanes), operand);

  Expr result = compute(b, op, operands);
  return isExact(op) ? result : roundTo(result, op->getResult(0).getType());
}

} // namespace mw::cpu
