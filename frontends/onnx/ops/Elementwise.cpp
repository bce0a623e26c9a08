// Arithmetic, comparisons, casts and activations.
#include "frontends/onnx/ops/Translations.h"

#include <numbers>

namespace mw::onnx {

static Value anyFloats(NodeSite &n) { return isEmpty(n.any(0)) ? n.any(0) : n.floats(0); }

template <typename Op>
static Value unary(NodeSite &n) {
  return n.b.apply<Op>(anyFloats(n));
}

/// The inputs in one shape. They hold one type.
static SmallVector<Value> operands(NodeSite &n, std::optional<size_t> count = 2) {
  SmallVector<Value> all = n.broadcastInputs();
  n.require(!count || all.size() == count, "it needs two inputs");
  for (Value each : all)
    n.require(each.getType() == all.front().getType(), "its inputs must hold one type");
  return all;
}

template <Value (TensorBuilder::*Method)(Value, Value), bool Swapped = false>
static Value binary(NodeSite &n) {
  SmallVector<Value> x = operands(n);
  return (n.b.*Method)(x[Swapped], x[!Swapped]);
}

template <typename Op>
static Value bitwise(NodeSite &n) {
  SmallVector<Value> x = operands(n);
  return n.b.apply<Op>(x[0], x[1]);
}

template <Value (TensorBuilder::*Method)(Value, Value)>
static Value variadic(NodeSite &n) {
  Value result;
  for (Value next : operands(n, std::nullopt))
    result = result ? (n.b.*Method)(result, next) : next;
  return result;
}

static Value invert(NodeSite &n) {
  return n.b.apply<arith::XOrIOp>(n.any(0), n.b.constantLike(n.any(0), -1));
}

static Value absolute(NodeSite &n) {
  Value x = n.any(0);
  return elementOf(x).isFloat() ? n.b.apply<math::AbsFOp>(x) : n.b.apply<math::AbsIOp>(x);
}

static Value sign(NodeSite &n) {
  TensorBuilder &b = n.b;
  Value x = elementOf(n.any(0)).isFloat() ? b.apply<StopGradientOp>(n.any(0)) : n.any(0);
  Value zero = b.constantLike(x, 0);
  return b.select(b.less(zero, x), b.constantLike(x, 1),
                  b.select(b.less(x, zero), b.constantLike(x, -1), x));
}

static Value power(NodeSite &n) {
  TensorBuilder &b = n.b;
  std::optional<double> known = getSplat(n.any(1));
  SmallVector<Value> x = n.broadcastInputs();
  Value base = x[0], exponent = x[1];
  if (known == 1)
    return base;
  if (known == 2 || known == 3)
    return b.mul(base, known == 2 ? base : b.mul(base, base));
  Type element = elementOf(base);
  if (element.isInteger() && elementOf(exponent).isInteger())
    return b.apply<math::IPowIOp>(base, b.convert(exponent, element));
  Type wide = element.isFloat() ? getAccumulatorType(element) : b.getF64Type();
  base = b.convert(base, wide);
  return b.convert(b.apply<math::PowFOp>(base, b.convert(exponent, wide)), element);
}

/// The result has the sign of the divisor, or with `fmod` that of the dividend.
static Value modulo(NodeSite &n) {
  TensorBuilder &b = n.b;
  SmallVector<Value> x = operands(n);
  Value rest = elementOf(x[0]).isFloat() ? b.apply<arith::RemFOp>(x[0], x[1])
                                         : b.apply<arith::RemSIOp>(x[0], x[1]);
  if (n.flag("fmod"))
    return rest;
  Value agrees = b.max(b.equal(rest, 0), b.equal(b.less(rest, 0), b.less(x[1], 0)));
  return b.select(agrees, rest, b.add(rest, x[1]));
}

static Value where(NodeSite &n) {
  n.require(n.inputCount() == 3, "it needs three inputs");
  SmallVector<Value> x = n.broadcastInputs();
  return n.b.select(x[0], x[1], x[2]);
}

static Value clip(NodeSite &n) {
  Value x = n.any(0);
  if (n.has(1))
    x = n.b.max(x, n.broadcast(n.scalar(1), shapeOf(x)));
  return n.has(2) ? n.b.min(x, n.broadcast(n.scalar(2), shapeOf(x))) : x;
}

static Value isNan(NodeSite &n) {
  return n.b.apply<arith::CmpFOp>(arith::CmpFPredicate::UNO, anyFloats(n), n.any(0));
}

static Value isInfinite(NodeSite &n) {
  Value x = n.floats(0), found = n.b.constant(typeOf(x).clone(n.b.getI1Type()), 0);
  if (n.flag("detect_positive", true))
    found = n.b.equal(x, HUGE_VAL);
  return n.flag("detect_negative", true) ? n.b.max(found, n.b.equal(x, -HUGE_VAL)) : found;
}

static Value castTo(NodeSite &n, Type element) {
  n.ignore("saturate");
  n.ignore("round_mode");
  return n.b.convert(n.any(0), element);
}

static Value dropout(NodeSite &n) {
  n.ignore("seed");
  n.require(!n.has(2) || n.knownInteger(2) == 0 || (n.has(1) && n.knownNumber(1) == 0),
            "it is in training mode; call model.eval() before the export");
  n.give(1, n.b.constant(typeOf(n.any(0)).clone(n.b.getI1Type()), 1));
  return n.any(0);
}

//===------------------------------------------------------------------------------------------===//
// Activations
//===------------------------------------------------------------------------------------------===//

/// Computes in at least f32, and rounds once.
template <Value (*Function)(NodeSite &, TensorBuilder &, Value)>
static Value activation(NodeSite &n) {
  Type element = elementOf(n.floats(0));
  return n.b.convert(Function(n, n.b, n.b.convert(n.floats(0), getAccumulatorType(element))),
                     element);
}

static Value sigmoid(NodeSite &, TensorBuilder &b, Value x) { return b.apply<LogisticOp>(x); }

/// As in PyTorch, the gradient at 0 is 0.
static Value relu(NodeSite &n) {
  Value x = n.any(0), zero = n.b.constantLike(x, 0);
  return n.b.select(n.b.lessEqual(x, zero), zero, x);
}

static Value softplus(NodeSite &, TensorBuilder &b, Value x) { return b.apply<SoftplusOp>(x); }

static Value gelu(NodeSite &n, TensorBuilder &b, Value x) {
  Value odd;
  if (n.choice("approximate", {"none", "tanh"}) == "none") {
    odd = b.apply<math::ErfOp>(b.mul(x, std::numbers::sqrt2 / 2));
  } else {
    Value cubic = b.mul(x, b.add(b.mul(b.mul(x, x), 0.044715), 1));
    odd = b.apply<math::TanhOp>(b.mul(cubic, std::sqrt(2 / std::numbers::pi)));
  }
  return b.mul(b.mul(x, 0.5), b.add(odd, 1));
}

static Value swish(NodeSite &n, TensorBuilder &b, Value x) {
  return b.mul(x, sigmoid(n, b, b.mul(x, n.real("alpha", 1))));
}

static Value mish(NodeSite &n, TensorBuilder &b, Value x) {
  return b.mul(x, b.apply<math::TanhOp>(softplus(n, b, x)));
}

static Value hardSigmoid(NodeSite &n, TensorBuilder &b, Value x) {
  return b.clamp(b.add(b.mul(x, n.real("alpha", 0.2)), n.real("beta", 0.5)), 0, 1);
}

static Value hardSwish(NodeSite &, TensorBuilder &b, Value x) {
  return b.mul(x, b.clamp(b.add(b.div(x, 6), 0.5), 0, 1));
}

static Value leakyRelu(NodeSite &n, TensorBuilder &b, Value x) {
  return b.select(b.less(x, 0), b.mul(x, n.real("alpha", 0.01)), x);
}

static Value elu(NodeSite &n, TensorBuilder &b, Value x) {
  Value below = b.apply<math::ExpM1Op>(b.min(x, b.constantLike(x, 0)));
  return b.select(b.less(x, 0), b.mul(below, n.real("alpha", 1)), x);
}

Translations elementwiseOps() {
  using B = TensorBuilder;
  return {
      {"Abs", absolute},
      {"Acos", unary<math::AcosOp>},
      {"Acosh", unary<math::AcoshOp>},
      {"Add", binary<&B::add>},
      {"And", bitwise<arith::AndIOp>},
      {"Asin", unary<math::AsinOp>},
      {"Asinh", unary<math::AsinhOp>},
      {"Atan", unary<math::AtanOp>},
      {"Atanh", unary<math::AtanhOp>},
      {"BitwiseAnd", bitwise<arith::AndIOp>},
      {"BitwiseNot", invert},
      {"BitwiseOr", bitwise<arith::OrIOp>},
      {"BitwiseXor", bitwise<arith::XOrIOp>},
      {"Cast", [](NodeSite &n) { return castTo(n, n.elementType("to")); }},
      {"CastLike", [](NodeSite &n) { return castTo(n, elementOf(n.any(1))); }},
      {"Ceil", unary<math::CeilOp>},
      {"Clip", clip},
      {"Cos", unary<math::CosOp>},
      {"Cosh", unary<math::CoshOp>},
      {"Div", binary<&B::div>},
      {"Dropout", dropout},
      {"Elu", activation<elu>},
      {"Equal", binary<&B::equal>},
      {"Erf", unary<math::ErfOp>},
      {"Exp", unary<math::ExpOp>},
      {"Floor", unary<math::FloorOp>},
      {"Gelu", activation<gelu>},
      {"Greater", binary<&B::less, true>},
      {"GreaterOrEqual", binary<&B::lessEqual, true>},
      {"HardSigmoid", activation<hardSigmoid>},
      {"HardSwish", activation<hardSwish>},
      {"Identity", [](NodeSite &n) { return n.operand(0); }},
      {"IsInf", isInfinite},
      {"IsNaN", isNan},
      {"LeakyRelu", activation<leakyRelu>},
      {"Less", binary<&B::less>},
      {"LessOrEqual", binary<&B::lessEqual>},
      {"Log", unary<math::LogOp>},
      {"Max", variadic<&B::max>},
      {"Mean", [](NodeSite &n) { return n.b.div(variadic<&B::add>(n), double(n.inputCount())); }},
      {"Min", variadic<&B::min>},
      {"Mish", activation<mish>},
      {"Mod", modulo},
      {"Mul", binary<&B::mul>},
      {"Neg", [](NodeSite &n) { return n.b.negate(n.any(0)); }},
      {"Not", invert},
      {"Or", bitwise<arith::OrIOp>},
      {"Pow", power},
      {"Reciprocal", [](NodeSite &n) { return n.b.reciprocal(anyFloats(n)); }},
      {"Relu", relu},
      {"Round", unary<math::RoundEvenOp>},
      {"Sigmoid", activation<sigmoid>},
      {"Sign", sign},
      {"Sin", unary<math::SinOp>},
      {"Sinh", unary<math::SinhOp>},
      {"Softplus", activation<softplus>},
      {"Sqrt", unary<math::SqrtOp>},
      {"Sub", binary<&B::sub>},
      {"Sum", variadic<&B::add>},
      {"Swish", activation<swish>},
      {"Tan", unary<math::TanOp>},
      {"Tanh", unary<math::TanhOp>},
      {"Where", where},
      {"Xor", bitwise<arith::XOrIOp>},
  };
}

} // namespace mw::onnx
