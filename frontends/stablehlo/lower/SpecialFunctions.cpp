#include "frontends/stablehlo/lower/SpecialFunctions.h"

#include "frontends/lowering/CustomGradient.h"

#include <numbers>

namespace mw::stablehlo {

using std::numbers::pi;

/// The coefficients go from the highest power down.
static Value polynomial(TensorBuilder &b, Value x, ArrayRef<double> coefficients) {
  Value sum = b.constantLike(x, coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = b.add(b.mul(sum, x), coefficient);
  return sum;
}

static Value oneMinus(TensorBuilder &b, Value x) { return b.sub(b.constantLike(x, 1), x); }

/// The single-precision approximation of M. Giles, "Approximating the erfinv function", on which
/// the values of `jax.random.normal` depend. Newton's method refines it for f64.
Value inverseErf(TensorBuilder &b, Value given) {
  Value x = b.convert(given, getAccumulatorType(elementOf(given)));
  Value size = b.apply<math::AbsFOp>(x);
  Value w = b.negate(b.apply<math::Log1pOp>(b.mul(x, b.negate(x))));
  Value centre =
      polynomial(b, b.add(w, -2.5),
                 {2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
                  -0.00125372503, -0.00417768164, 0.246640727, 1.50140941});
  Value root = b.apply<math::SqrtOp>(w);
  Value tail = polynomial(b, b.add(root, -3),
                          {-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844,
                           0.00573950773, -0.0076224613, 0.00943887047, 1.00167406, 2.83297682});
  Value y = b.mul(b.select(b.less(w, 5), centre, tail), size);

  if (elementOf(x).isF64()) {
    y = b.select(b.less(w, 16), y, b.add(root, -0.15)); // Beyond what f32 can ask for.
    for (int step = 0; step < 6; ++step) {
      Value excess = b.select(b.less(size, 0.5), b.sub(b.apply<math::ErfOp>(y), size),
                              b.sub(oneMinus(b, size), b.apply<math::ErfcOp>(y)));
      y = b.sub(y, b.mul(b.mul(excess, b.apply<math::ExpOp>(b.mul(y, y))), std::sqrt(pi) / 2));
    }
  }
  y = b.select(b.equal(size, 1), b.constantLike(y, HUGE_VAL), y);
  y = b.apply<math::CopySignOp>(y, x);
  // The derivative of the formula above is NaN at 0.
  y = withGradient(b, y, x, [&](Value dy) {
    return b.mul(b.mul(dy, b.apply<math::ExpOp>(b.mul(y, y))), std::sqrt(pi) / 2);
  });
  return b.convert(y, elementOf(given));
}

namespace {

/// The two gamma functions are computed in f64. An argument below a half is reflected to `z`, and
/// that is raised by `kShift` to where the asymptotic series is exact enough.
struct GammaArgument {
  static constexpr int kShift = 12;

  GammaArgument(TensorBuilder &b, Value given)
      : x(b.convert(given, b.getF64Type())), reflected(b.less(x, 0.5)),
        z(b.select(reflected, oneMinus(b, x), x)), far(b.add(z, kShift)),
        inverseSquare(b.reciprocal(b.mul(far, far))),
        angle(b.select(reflected, b.mul(b.sub(x, b.apply<math::RoundEvenOp>(x)), pi), 1)) {}

  Value x, reflected, z, far, inverseSquare;
  /// Pi times the distance from the nearest integer. Where it is not needed it is 1, which keeps
  /// the gradient finite.
  Value angle;
};

} // namespace

Value logGamma(TensorBuilder &b, Value x) {
  GammaArgument at(b, x);
  auto log = [&](Value value) { return b.apply<math::LogOp>(value); };
  Value series =
      polynomial(b, at.inverseSquare, {1. / 1188, -1. / 1680, 1. / 1260, -1. / 360, 1. / 12});
  Value y = b.sub(b.mul(b.add(at.far, -0.5), log(at.far)), at.far);
  y = b.add(b.add(y, b.div(series, at.far)), std::log(2 * pi) / 2);
  for (int shift = 0; shift < GammaArgument::kShift; ++shift)
    y = b.sub(y, log(b.add(at.z, shift)));
  Value sine = b.apply<math::AbsFOp>(b.apply<math::SinOp>(at.angle));
  y = b.select(at.reflected, b.negate(b.add(log(b.div(sine, pi)), y)), y);
  y = b.select(b.apply<math::IsInfOp>(at.x), b.constantLike(y, HUGE_VAL), y);
  return b.convert(y, elementOf(x));
}

Value digamma(TensorBuilder &b, Value x) {
  GammaArgument at(b, x);
  Value series =
      polynomial(b, at.inverseSquare, {1. / 132, -1. / 240, 1. / 252, -1. / 120, 1. / 12, 0});
  Value y = b.sub(b.apply<math::LogOp>(at.far), b.add(b.mul(b.reciprocal(at.far), 0.5), series));
  for (int shift = 0; shift < GammaArgument::kShift; ++shift)
    y = b.sub(y, b.reciprocal(b.add(at.z, shift)));
  Value mirrored = b.sub(y, b.mul(b.reciprocal(b.apply<math::TanOp>(at.angle)), pi));
  mirrored = b.select(b.equal(at.angle, 0), b.constantLike(y, NAN), mirrored);
  return b.convert(b.select(at.reflected, mirrored, y), elementOf(x));
}

/// The bits of a float count up with its size.
Value nextAfter(TensorBuilder &b, Value x, Value toward) {
  Type integers = typeOf(x).clone(b.getIntegerType(elementOf(x).getIntOrFloatBitWidth()));
  Value isZero = b.equal(x, 0);
  Value shrinks = b.apply<arith::XOrIOp>(b.less(x, toward), b.lessEqual(b.constantLike(x, 0), x));
  Value bits = b.apply<arith::BitcastOp>(integers, b.apply<math::AbsFOp>(x));
  bits = b.select(b.select(isZero, b.constantLike(isZero, 0), shrinks), b.add(bits, -1),
                  b.add(bits, 1));
  Value next = b.apply<math::CopySignOp>(b.apply<arith::BitcastOp>(x.getType(), bits),
                                         b.select(isZero, toward, x));
  Value isNan = b.apply<arith::CmpFOp>(arith::CmpFPredicate::UNO, x, toward);
  return b.select(isNan, b.constantLike(x, NAN), b.select(b.equal(x, toward), toward, next));
}

} // namespace mw::stablehlo
