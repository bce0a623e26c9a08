#include "passes/differentiate/Derivatives.h"

#include <numbers>

namespace mw {
namespace {

/// A value with operators, so that derivatives read as formulas.
struct Term {
  TensorBuilder *b;
  Value value;

  Term with(Value other) const { return {b, other}; }
  Term constant(double number) const { return with(b->constantLike(value, number)); }
  template <typename Op, typename... Terms>
  Term apply(Terms... others) const {
    return with(b->apply<Op>(value, others.value...));
  }

  Term operator-() const { return apply<arith::NegFOp>(); }
  Term operator+(Term rhs) const { return apply<arith::AddFOp>(rhs); }
  Term operator*(Term rhs) const { return apply<arith::MulFOp>(rhs); }
  Term operator/(Term rhs) const { return apply<arith::DivFOp>(rhs); }
  Term operator+(double rhs) const { return *this + constant(rhs); }
  Term operator*(double rhs) const { return *this * constant(rhs); }
  Term operator==(const Term &rhs) const { return with(b->equal(value, rhs.value)); }
  Term isZero() const { return with(b->equal(value, 0)); }
  Term squared() const { return *this * *this; }
};

Term select(Term condition, Term ifTrue, Term ifFalse) {
  return condition.apply<arith::SelectOp>(ifTrue, ifFalse);
}

Term unless(Term condition, Term term) { return select(condition, term.constant(0), term); }

Term sign(Term x) { return unless(x.isZero(), x.constant(1).apply<math::CopySignOp>(x)); }

/// What `x` gets of `dy` where `y` is its maximum or minimum with `other`: half on a tie.
Term share(Term dy, Term x, Term other, Term y) {
  return select(x == y, select(other == y, dy * 0.5, dy), dy.constant(0));
}

/// The arguments of a formula. Those of the forward pass are read only if it asks for them.
struct At {
  BackwardPass &backwardPass;
  Operation *op;
  Term dy;

  Term x(unsigned operand = 0) const {
    return dy.with(backwardPass.primal(op->getOperand(operand)));
  }
  Term y() const { return dy.with(backwardPass.primal(op->getResult(0))); }
};

using Formula = Term (*)(const At &);

/// A formula for each operand. One that is null or left out adds nothing.
struct Derivative {
  llvm::StringLiteral op;
  std::array<Formula, 3> formulas;
};

Term same(const At &a) { return a.dy; }
Term negated(const At &a) { return -a.dy; }
Term firstExtreme(const At &a) { return share(a.dy, a.x(0), a.x(1), a.y()); }
Term secondExtreme(const At &a) { return share(a.dy, a.x(1), a.x(0), a.y()); }
Term timesFirst(const At &a) { return a.dy * a.x(0); }
Term timesSecond(const At &a) { return a.dy * a.x(1); }

Term bell(const At &a) {
  return a.dy * (-a.x().squared()).apply<math::ExpOp>() * (2 * std::numbers::inv_sqrtpi);
}

Term arcsine(const At &a) { return a.dy * (-a.x().squared() + 1).apply<math::RsqrtOp>(); }

Term byBase(const At &a) {
  Term power = a.dy.with(a.backwardPass.b.convert(a.x(1).value, elementOf(a.dy.value)));
  return unless(power.isZero(), a.dy * power * a.x().apply<math::PowFOp>(power + -1));
}

/// Clamping is a maximum with operand 1, and then a minimum with operand 2.
template <unsigned Operand>
Term clamped(const At &a) {
  Term raised = a.x(0).apply<arith::MaximumFOp>(a.x(1));
  if constexpr (Operand == 2)
    return share(a.dy, a.x(2), raised, a.y());
  else
    return share(share(a.dy, raised, a.x(2), a.y()), a.x(Operand), a.x(1 - Operand), raised);
}

using std::numbers::ln10, std::numbers::ln2;

constexpr Derivative kDerivatives[] = {
    {"arith.addf", {same, same}},
    {"arith.subf", {same, negated}},
    {"arith.negf", {negated}},
    {"arith.mulf", {timesSecond, timesFirst}},
    {"arith.divf",
     {[](const At &a) { return a.dy / a.x(1); },
      [](const At &a) { return -(a.dy * a.y() / a.x(1)); }}},
    {"arith.remf",
     {same, [](const At &a) { return -a.dy * (a.x(0) / a.x(1)).apply<math::TruncOp>(); }}},
    {"arith.maximumf", {firstExtreme, secondExtreme}},
    {"arith.minimumf", {firstExtreme, secondExtreme}},
    {"arith.maxnumf", {firstExtreme, secondExtreme}},
    {"arith.minnumf", {firstExtreme, secondExtreme}},
    {"arith.select",
     {nullptr, [](const At &a) { return select(a.x(), a.dy, a.dy.constant(0)); },
      [](const At &a) { return unless(a.x(), a.dy); }}},
    {"arith.extf", {same}},
    {"arith.truncf", {same}},
    {"arith.bitcast", {}},
    {"math.ceil", {}},
    {"math.floor", {}},
    {"math.round", {}},
    {"math.roundeven", {}},
    {"math.trunc", {}},
    {"math.fma", {timesSecond, timesFirst, same}},
    {"math.clampf", {clamped<0>, clamped<1>, clamped<2>}},
    {"math.absf", {[](const At &a) { return a.dy * sign(a.x()); }}},
    {"math.copysign", {[](const At &a) { return a.dy * sign(a.x()) * sign(a.y()); }}},
    {"math.sqrt", {[](const At &a) { return a.dy * 0.5 / a.y(); }}},
    {"math.rsqrt", {[](const At &a) { return a.dy * -0.5 * a.y() / a.x(); }}},
    {"math.cbrt", {[](const At &a) { return a.dy / (a.y().squared() * 3); }}},
    {"math.powf",
     {byBase,
      [](const At &a) {
        return unless(a.x().isZero(), a.dy * a.y() * a.x().apply<math::LogOp>());
      }}},
    {"math.fpowi", {byBase}},
    {"math.exp", {[](const At &a) { return a.dy * a.y(); }}},
    {"math.exp2", {[](const At &a) { return a.dy * a.y() * ln2; }}},
    {"math.expm1", {[](const At &a) { return a.dy * a.x().apply<math::ExpOp>(); }}},
    {"math.log", {[](const At &a) { return a.dy / a.x(); }}},
    {"math.log2", {[](const At &a) { return a.dy / (a.x() * ln2); }}},
    {"math.log10", {[](const At &a) { return a.dy / (a.x() * ln10); }}},
    {"math.log1p", {[](const At &a) { return a.dy / (a.x() + 1); }}},
    {"math.erf", {bell}},
    {"math.erfc", {[](const At &a) { return -bell(a); }}},
    {"math.sin", {[](const At &a) { return a.dy * a.x().apply<math::CosOp>(); }}},
    {"math.cos", {[](const At &a) { return -a.dy * a.x().apply<math::SinOp>(); }}},
    {"math.tan", {[](const At &a) { return a.dy * (a.y().squared() + 1); }}},
    {"math.sinh", {[](const At &a) { return a.dy * a.x().apply<math::CoshOp>(); }}},
    {"math.cosh", {[](const At &a) { return a.dy * a.x().apply<math::SinhOp>(); }}},
    {"math.tanh", {[](const At &a) { return a.dy * (-a.y().squared() + 1); }}},
    {"math.asin", {arcsine}},
    {"math.acos", {[](const At &a) { return -arcsine(a); }}},
    {"math.atan", {[](const At &a) { return a.dy / (a.x().squared() + 1); }}},
    {"math.atan2",
     {[](const At &a) { return a.dy * a.x(1) / (a.x(0).squared() + a.x(1).squared()); },
      [](const At &a) { return -a.dy * a.x(0) / (a.x(0).squared() + a.x(1).squared()); }}},
    {"math.asinh",
     {[](const At &a) { return a.dy * (a.x().squared() + 1).apply<math::RsqrtOp>(); }}},
    {"math.acosh",
     {[](const At &a) { return a.dy * (a.x().squared() + -1).apply<math::RsqrtOp>(); }}},
    {"math.atanh", {[](const At &a) { return a.dy / (-a.x().squared() + 1); }}},
};

} // namespace

bool differentiateElementwise(BackwardPass &backwardPass, Operation *op, Value dy) {
  const auto *found =
      std::ranges::find(kDerivatives, op->getName().getStringRef(), &Derivative::op);
  if (found == std::end(kDerivatives))
    return false;
  At at{backwardPass, op, {&backwardPass.b, dy}};
  for (auto [operand, formula] : llvm::zip(op->getOperands(), found->formulas))
    if (formula)
      backwardPass.add(operand, [&] { return formula(at).value; });
  return true;
}

} // namespace mw
