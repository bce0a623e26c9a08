// The derivatives of the ops of `arith` and `math`. The dialect's own ops have theirs in ops/.

#include "ir/Pullback.h"

#include <numbers>

namespace mw {
namespace {

/// A value with operators, so that derivatives read as formulas.
struct Quantity {
  TensorBuilder *b;
  Value value;

  Quantity with(Value other) const { return {b, other}; }
  Quantity constant(double number) const { return with(b->constantLike(value, number)); }
  template <typename Op, typename... Others>
  Quantity apply(Others... others) const {
    return with(b->apply<Op>(value, others.value...));
  }

  Quantity operator-() const { return apply<arith::NegFOp>(); }
  Quantity operator+(Quantity rhs) const { return apply<arith::AddFOp>(rhs); }
  Quantity operator*(Quantity rhs) const { return apply<arith::MulFOp>(rhs); }
  Quantity operator/(Quantity rhs) const { return apply<arith::DivFOp>(rhs); }
  Quantity operator+(double rhs) const { return *this + constant(rhs); }
  Quantity operator*(double rhs) const { return *this * constant(rhs); }
  Quantity operator==(const Quantity &rhs) const { return with(b->equal(value, rhs.value)); }
  Quantity isZero() const { return with(b->equal(value, 0)); }
  Quantity squared() const { return *this * *this; }
};

Quantity select(Quantity condition, Quantity ifTrue, Quantity ifFalse) {
  return condition.apply<arith::SelectOp>(ifTrue, ifFalse);
}

Quantity unless(Quantity condition, Quantity term) {
  return select(condition, term.constant(0), term);
}

Quantity sign(Quantity x) { return unless(x.isZero(), x.constant(1).apply<math::CopySignOp>(x)); }

/// What `x` gets of `dy` where `y` is its maximum or minimum with `other`: half on a tie.
Quantity share(Quantity dy, Quantity x, Quantity other, Quantity y) {
  return select(x == y, select(other == y, dy * 0.5, dy), dy.constant(0));
}

/// The arguments of a formula. Those of the forward pass are read only if it asks for them.
struct At {
  Pullback &pullback;
  Operation *op;
  Quantity dy;

  Quantity x(unsigned operand = 0) const {
    return dy.with(pullback.primal(op->getOperand(operand)));
  }
  Quantity y() const { return dy.with(pullback.primal(op->getResult(0))); }
};

using Formula = Quantity (*)(const At &);

/// A formula for each operand. One that is null or left out adds nothing.
struct Derivative {
  llvm::StringLiteral op;
  std::array<Formula, 3> formulas;
};

Quantity same(const At &a) { return a.dy; }
Quantity negated(const At &a) { return -a.dy; }
Quantity firstExtreme(const At &a) { return share(a.dy, a.x(0), a.x(1), a.y()); }
Quantity secondExtreme(const At &a) { return share(a.dy, a.x(1), a.x(0), a.y()); }
Quantity timesFirst(const At &a) { return a.dy * a.x(0); }
Quantity timesSecond(const At &a) { return a.dy * a.x(1); }

Quantity bell(const At &a) {
  return a.dy * (-a.x().squared()).apply<math::ExpOp>() * (2 * std::numbers::inv_sqrtpi);
}

Quantity arcsine(const At &a) { return a.dy * (-a.x().squared() + 1).apply<math::RsqrtOp>(); }

Quantity byBase(const At &a) {
  Quantity power = a.dy.with(a.pullback.b.convert(a.x(1).value, elementOf(a.dy.value)));
  return unless(power.isZero(), a.dy * power * a.x().apply<math::PowFOp>(power + -1));
}

/// Clamping is a maximum with operand 1, and then a minimum with operand 2.
template <unsigned Index>
Quantity clamped(const At &a) {
  Quantity raised = a.x(0).apply<arith::MaximumFOp>(a.x(1));
  if constexpr (Index == 2)
    return share(a.dy, a.x(2), raised, a.y());
  else
    return share(share(a.dy, raised, a.x(2), a.y()), a.x(Index), a.x(1 - Index), raised);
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

LogicalResult applyDerivative(Operation *op, Pullback &pullback) {
  if (auto differentiable = dyn_cast<DifferentiableOpInterface>(op)) {
    differentiable.differentiate(pullback);
    return success();
  }
  const auto *found =
      std::ranges::find(kDerivatives, op->getName().getStringRef(), &Derivative::op);
  if (found == std::end(kDerivatives))
    return failure();
  At at{pullback, op, {&pullback.b, pullback.cotangent(op->getResult(0))}};
  for (auto [operand, formula] : llvm::zip(op->getOperands(), found->formulas))
    if (formula)
      pullback.add(operand, [&] { return formula(at).value; });
  return success();
}

} // namespace mw
