// Turns operators on expressions into `arith` ops.
#include "codegen/cpu/emit/Expr.h"

#include "codegen/cpu/emit/Builder.h"

namespace mw::cpu {

using arith::CmpFPredicate;
using arith::CmpIPredicate;

std::optional<int64_t> Expr::known() const {
  if (const auto *integer = std::get_if<int64_t>(&content))
    return *integer;
  return std::nullopt;
}

double Expr::literal() const {
  return known() ? static_cast<double>(*known()) : std::get<double>(content);
}

int Expr::lanes() const {
  auto vector = isLiteral() ? nullptr : dyn_cast<VectorType>(type());
  return vector ? static_cast<int>(vector.getNumElements()) : 1;
}

Type vectorOf(Type element, int lanes) {
  return lanes == 1 ? element : VectorType::get(lanes, element);
}

/// Gives both one type. One of them is not a literal.
static Builder &unify(Expr &a, Expr &b) {
  Expr typed = a.isLiteral() ? b : a;
  Type type = vectorOf(typed.element(), std::max(a.lanes(), b.lanes()));
  a = typed.builder().as(type, a);
  b = typed.builder().as(type, b);
  return typed.builder();
}

template <typename IntegerOp, typename FloatOp = IntegerOp, typename Fold>
static Expr binary(Expr a, Expr b, Fold fold) {
  if (a.known() && b.known())
    return fold(*a.known(), *b.known());
  Builder &builder = unify(a, b);
  return a.isFloat() ? builder.create<FloatOp>(a.value(), b.value())
                     : builder.create<IntegerOp>(a.value(), b.value());
}

template <typename Fold>
static Expr compare(Expr a, Expr b, CmpIPredicate onIntegers, CmpFPredicate onFloats, Fold fold) {
  if (a.known() && b.known())
    return fold(*a.known(), *b.known());
  Builder &builder = unify(a, b);
  return a.isFloat() ? builder.create<arith::CmpFOp>(onFloats, a.value(), b.value())
                     : builder.create<arith::CmpIOp>(onIntegers, a.value(), b.value());
}

Expr operator+(Expr a, Expr b) {
  if (a.is(0) || b.is(0))
    return a.is(0) ? b : a;
  return binary<arith::AddIOp, arith::AddFOp>(a, b, std::plus());
}

Expr operator-(Expr a, Expr b) {
  return b.is(0) ? a : binary<arith::SubIOp, arith::SubFOp>(a, b, std::minus());
}

Expr operator*(Expr a, Expr b) {
  if (a.is(0) || b.is(0))
    return 0;
  if (a.is(1) || b.is(1))
    return a.is(1) ? b : a;
  return binary<arith::MulIOp, arith::MulFOp>(a, b, std::multiplies());
}

Expr operator/(Expr a, Expr b) {
  return b.is(1) ? a : binary<arith::DivUIOp, arith::DivFOp>(a, b, std::divides());
}

Expr operator%(Expr a, Expr b) {
  return b.is(1) ? 0 : binary<arith::RemUIOp>(a, b, std::modulus());
}

Expr operator&(Expr a, Expr b) { return binary<arith::AndIOp>(a, b, std::bit_and()); }
Expr operator|(Expr a, Expr b) { return binary<arith::OrIOp>(a, b, std::bit_or()); }
Expr operator^(Expr a, Expr b) { return binary<arith::XOrIOp>(a, b, std::bit_xor()); }

Expr operator<<(Expr a, Expr b) {
  return binary<arith::ShLIOp>(a, b, [](int64_t x, int64_t bits) { return x << bits; });
}

Expr operator>>(Expr a, Expr b) {
  return binary<arith::ShRUIOp>(a, b, [](uint64_t x, int64_t bits) { return x >> bits; });
}

Expr operator<(Expr a, Expr b) {
  return compare(a, b, CmpIPredicate::slt, CmpFPredicate::OLT, std::less());
}

Expr operator<=(Expr a, Expr b) {
  return compare(a, b, CmpIPredicate::sle, CmpFPredicate::OLE, std::less_equal());
}

Expr operator==(Expr a, Expr b) {
  return compare(a, b, CmpIPredicate::eq, CmpFPredicate::OEQ, std::equal_to());
}

Expr operator!=(Expr a, Expr b) {
  return compare(a, b, CmpIPredicate::ne, CmpFPredicate::UNE, std::not_equal_to());
}

Expr select(Expr condition, Expr ifTrue, Expr ifFalse) {
  if (condition.known())
    return condition.is(0) ? ifFalse : ifTrue;
  Builder &builder = condition.builder();
  Type element = builder.typed(ifTrue.isLiteral() ? ifFalse : ifTrue).element();
  Type type = vectorOf(element, std::max({condition.lanes(), ifTrue.lanes(), ifFalse.lanes()}));
  ifTrue = builder.as(type, ifTrue);
  ifFalse = builder.as(type, ifFalse);
  return builder.create<arith::SelectOp>(condition.value(), ifTrue.value(), ifFalse.value());
}

Expr min(Expr a, Expr b) { return select(a < b, a, b); }
Expr max(Expr a, Expr b) { return select(a > b, a, b); }

Expr abs(Expr x) { return x.builder().create<math::AbsFOp>(x.value()); }

Expr multiplyAdd(Expr a, Expr b, Expr c) {
  unify(a, b);
  unify(a, c);
  unify(a, b);
  return a.builder().intrinsic("llvm.fmuladd", a.type(), {a, b, c});
}

template <typename Op>
static Expr castTo(Expr x, Type element) {
  if (x.element() == element)
    return x;
  return x.builder().create<Op>(vectorOf(element, x.lanes()), x.value());
}

Expr convert(Expr x, Type element) {
  bool toFloat = isa<FloatType>(element);
  bool widens = element.getIntOrFloatBitWidth() > x.element().getIntOrFloatBitWidth();
  if (x.isFloat() && toFloat)
    return widens ? castTo<arith::ExtFOp>(x, element) : castTo<arith::TruncFOp>(x, element);
  if (x.isFloat())
    return castTo<arith::FPToSIOp>(x, element);
  if (x.element().isInteger(1))
    return toFloat ? castTo<arith::UIToFPOp>(x, element) : zeroExtend(x, element);
  if (toFloat)
    return castTo<arith::SIToFPOp>(x, element);
  return widens ? castTo<arith::ExtSIOp>(x, element) : castTo<arith::TruncIOp>(x, element);
}

Expr zeroExtend(Expr x, Type element) { return castTo<arith::ExtUIOp>(x, element); }
Expr bitcast(Expr x, Type element) { return castTo<arith::BitcastOp>(x, element); }

Expr pickLanes(Expr a, Expr b, ArrayRef<int32_t> picks) {
  return a.builder().pickLanes(a, b, picks);
}

Expr reverse(Expr x) {
  return pickLanes(x, x, llvm::to_vector(llvm::reverse(llvm::seq<int32_t>(x.lanes()))));
}

Expr combineLanes(Expr x, function_ref<Expr(Expr, Expr)> combine) {
  while (x.lanes() > 1) {
    int32_t half = x.lanes() / 2;
    Expr low = pickLanes(x, x, llvm::to_vector(llvm::seq(half)));
    Expr high = pickLanes(x, x, llvm::to_vector(llvm::seq(half, 2 * half)));
    x = combine(low, high);
  }
  return x;
}

} // namespace mw::cpu
