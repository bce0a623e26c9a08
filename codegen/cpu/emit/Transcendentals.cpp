// Range reductions and polynomials. Each fitted polynomial is minimax on the range stated with it.
#include "codegen/cpu/emit/Transcendentals.h"

#include <numbers>

namespace mw::cpu {

static constexpr int64_t kFractionBits = 23, kBias = 127;

/// Adding this to a small f32 rounds it to an integer, which is left in the low bits of the sum.
static constexpr double kRounder = 0x1.8p23;

/// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
static constexpr double kLn2High = 0x1.62ep-1, kLn2Low = std::numbers::ln2 - kLn2High;

/// The constant term comes first.
static Expr polynomial(Expr x, ArrayRef<double> coefficients) {
  Expr result = coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    result = multiplyAdd(x, result, coefficient);
  return result;
}

static Expr powerOfTwo(Expr biasedExponent) {
  return bitcast(biasedExponent << kFractionBits, biasedExponent.builder().f32);
}

static Expr copySign(Expr magnitude, Expr sign) {
  return sign.builder().create<math::CopySignOp>(magnitude.value(), sign.value());
}

Expr callLibm(StringRef name, ArrayRef<Expr> arguments) {
  Builder &b = arguments[0].builder();
  Type element = arguments[0].element();
  int lanes = arguments[0].lanes();
  std::string symbol = name.str() + (element.isF32() ? "f" : "");
  if (lanes == 1)
    return b.callLibrary(symbol, arguments);

  Pointer spilled = b.stack(element, lanes * std::ssize(arguments));
  for (auto [index, argument] : llvm::enumerate(arguments))
    (spilled + index * lanes).store(argument);
  b.loop(lanes, [&](Expr lane) {
    SmallVector<Expr> scalars;
    for (size_t index = 0; index < arguments.size(); ++index)
      scalars.push_back((spilled + (lane + index * lanes)).load());
    (spilled + lane).store(b.callLibrary(symbol, scalars));
  });
  return spilled.load(lanes);
}

Expr exp(Expr x) {
  if (x.element().isF64())
    return callLibm("exp", x);
  // Arithmetic that underflows is slow, so lanes that must give 0 work on a harmless number.
  Expr vanishes = x < -104.0;
  x = min(89.0, select(vanishes, 0.0, x));
  Expr rounded = multiplyAdd(x, std::numbers::log2e, kRounder);
  Expr n = rounded - kRounder;
  Expr r = multiplyAdd(n, -kLn2Low, multiplyAdd(n, -kLn2High, x));
  // exp r, for |r| <= ln 2 / 2.
  Expr power = polynomial(
      r, {1.0, 1.00000003, 0.499999942, 0.166664309, 0.041668004, 0.008374185, 0.00138436182});
  // 2^n may be outside the normal numbers, but its two halves do not.
  Expr exponents =
      bitcast(rounded, x.builder().i32) + (2 * kBias - std::bit_cast<int32_t>(float{kRounder}));
  Expr half = exponents >> 1;
  return select(vanishes, 0.0, power * powerOfTwo(half) * powerOfTwo(exponents - half));
}

Expr quickExp(Expr x) {
  if (x.element().isF64())
    return callLibm("exp", x);
  // At this bound the biased exponent is 0, which makes the power of two 0.
  x = max(-88.0, x);
  Expr rounded = multiplyAdd(x, std::numbers::log2e, kRounder + kBias);
  Expr r = multiplyAdd(x, std::numbers::log2e, (kRounder + kBias) - rounded);
  // 2^r, for |r| <= 1/2.
  Expr power =
      polynomial(r, {1.0, 0.693146978, 0.240222421, 0.0555073375, 0.00967151287, 0.00132647239});
  return power * powerOfTwo(bitcast(rounded, x.builder().i32));
}

Expr log(Expr x) {
  if (x.element().isF64())
    return callLibm("log", x);
  Builder &b = x.builder();
  // x = 2^n m, with m between sqrt(1/2) and sqrt 2.
  constexpr int64_t kLowest = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  Expr subnormal = x < 0x1p-126;
  Expr bits = bitcast(select(subnormal, x * 0x1p23, x), b.i32);
  bits = bits + ((kBias << kFractionBits) - kLowest);
  Expr n = convert((bits >> kFractionBits) - kBias, b.f32);
  n = select(subnormal, n - 23.0, n);
  Expr f = bitcast((bits & ((1 << kFractionBits) - 1)) + kLowest, b.f32) - 1.0;
  // log(1 + f) = 2 atanh s, whose leading term 2 s is f - s f.
  Expr s = f / (f + 2.0);
  Expr tail = polynomial(s * s, {0.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  Expr result = multiplyAdd(n, kLn2High, multiplyAdd(s, tail - f, multiplyAdd(n, kLn2Low, f)));
  result = select(x < kInfinity, result, x);
  result = select(x == 0.0, -kInfinity, result);
  return select(x < 0.0, std::numeric_limits<double>::quiet_NaN(), result);
}

Expr tanh(Expr x) {
  if (x.element().isF64())
    return callLibm("tanh", x);
  Expr magnitude = min(10.0, abs(x));
  // tanh x / x in x^2, for |x| <= 0.625.
  Expr near =
      magnitude * polynomial(magnitude * magnitude, {1.0, -0.333332839, 0.133314912, -0.0537434953,
                                                     0.020650579, -0.00571703656});
  Expr decay = quickExp(magnitude * -2.0);
  return copySign(select(magnitude < 0.625, near, 1.0 - (decay + decay) / (decay + 1.0)), x);
}

Expr erf(Expr x) {
  if (x.element().isF64())
    return callLibm("erf", x);
  Expr magnitude = min(4.0, abs(x));
  // erf x / x in x^2, for |x| <= 1.
  Expr near = magnitude * polynomial(magnitude * magnitude,
                                     {1.12837917, -0.376126271, 0.112836002, -0.0268544446,
                                      0.00518953534, -0.000802084128, 7.88911955e-05});
  // log erfc x in x - 1, for 1 <= x <= 4, weighted by erfc x.
  Expr logRest = polynomial(magnitude - 1.0, {-1.84960553, -2.63896555, -0.843135362, -0.0414245796,
                                              0.00974940197, -0.00171366232, 0.00015424171});
  return copySign(select(magnitude < 1.0, near, 1.0 - quickExp(logRest)), x);
}

/// sin(x + halfTurns pi), worked out in f64 for an f32 of less than 2^26.
static Expr shiftedSine(Expr x, double halfTurns) {
  // The first two parts of pi are short, so that their products with `n` are exact.
  constexpr double kPiHigh = 0x1.921fb5p1, kPiMiddle = std::numbers::pi - kPiHigh;
  constexpr double kPiLow = 1.2246467991473532e-16, kWideRounder = 0x1.8p52;
  Builder &b = x.builder();
  Expr r = convert(x, b.f64);
  Expr rounded = multiplyAdd(r, std::numbers::inv_pi, halfTurns) + kWideRounder;
  Expr n = rounded - kWideRounder - halfTurns;
  for (double part : {kPiHigh, kPiMiddle, kPiLow})
    r = multiplyAdd(n, -part, r);
  // Taylor's series is good to 1e-9 for |r| <= pi / 2.
  Expr sine = r * polynomial(r * r, {1.0, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880,
                                     -1.0 / 39916800, 1.0 / 6227020800});
  Expr sign = bitcast(rounded, b.i64) << 63;
  return convert(bitcast(bitcast(sine, b.i64) ^ sign, b.f64), b.f32);
}

static Expr wave(Expr x, StringRef name, double halfTurns) {
  if (x.element().isF64())
    return callLibm(name, x);
  Builder &b = x.builder();
  Variable result = b.variable(x.type(), shiftedSine(x, halfTurns));
  Expr isHuge = abs(x) >= 0x1p26;
  b.when(combineLanes(isHuge, operator|),
         [&] { result.set(select(isHuge, callLibm(name, x), result.get())); });
  return result.get();
}

Expr sin(Expr x) { return wave(x, "sin", 0); }
Expr cos(Expr x) { return wave(x, "cos", 0.5); }

} // namespace mw::cpu
