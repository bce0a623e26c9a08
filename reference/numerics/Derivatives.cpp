// One line of calculus for each elementwise op.
#include "reference/numerics/Derivatives.h"

#include "reference/numerics/Reductions.h"

#include <array>
#include <map>
#include <numbers>

namespace mw::reference {

/// An operand's gradient, from the operands `a`, `b` and `c`, the result `y` and its gradient `g`.
using Derivative = double (*)(double a, double b, double c, double y, double g);
#define MW_FORMULA(expression)                                                                     \
  []([[maybe_unused]] double a, [[maybe_unused]] double b, [[maybe_unused]] double c,              \
     [[maybe_unused]] double y, double g) -> double { return expression; }

/// What the side that should be `larger` gets of a maximum's gradient: half on a tie.
static double share(double larger, double smaller, double g) {
  if (larger == smaller)
    return g / 2;
  return larger > smaller ? g : 0;
}

static double signOf(double x) { return x == 0 ? 0 : std::copysign(1.0, x); }

static double ofBase(double base, double exponent, double g) {
  return exponent == 0 ? 0 : g * exponent * std::pow(base, exponent - 1);
}

/// Roundings, and a bitcast, are not here: they have no gradient.
static std::map<std::string_view, std::array<Derivative, 3>> makeDerivatives() {
  using namespace std::numbers;
  return {
      {"arith.addf", {MW_FORMULA(g), MW_FORMULA(g)}},
      {"arith.subf", {MW_FORMULA(g), MW_FORMULA(-g)}},
      {"arith.mulf", {MW_FORMULA((g * b)), MW_FORMULA((g * a))}},
      {"arith.divf", {MW_FORMULA(g / b), MW_FORMULA(-g * y / b)}},
      {"arith.remf", {MW_FORMULA(g), MW_FORMULA(-g * std::round((a - y) / b))}},
      {"arith.maximumf", {MW_FORMULA(share(a, b, g)), MW_FORMULA(share(b, a, g))}},
      {"arith.minimumf", {MW_FORMULA(share(b, a, g)), MW_FORMULA(share(a, b, g))}},
      {"arith.maxnumf",
       {MW_FORMULA(std::isnan(b) ? g : share(a, b, g)),
        MW_FORMULA(std::isnan(a) ? g : share(b, a, g))}},
      {"arith.minnumf",
       {MW_FORMULA(std::isnan(b) ? g : share(b, a, g)),
        MW_FORMULA(std::isnan(a) ? g : share(a, b, g))}},
      {"arith.negf", {MW_FORMULA(-g)}},
      {"arith.extf", {MW_FORMULA(g)}},
      {"arith.truncf", {MW_FORMULA(g)}},
      {"arith.select", {nullptr, MW_FORMULA(a != 0 ? g : 0), MW_FORMULA(a != 0 ? 0 : g)}},
      {"math.absf", {MW_FORMULA((g * signOf(a)))}},
      {"math.acos", {MW_FORMULA(-g / std::sqrt(1 - a * a))}},
      {"math.acosh", {MW_FORMULA(g / std::sqrt(a * a - 1))}},
      {"math.asin", {MW_FORMULA(g / std::sqrt(1 - a * a))}},
      {"math.asinh", {MW_FORMULA(g / std::hypot(a, 1.0))}},
      {"math.atan", {MW_FORMULA(g / (1 + a * a))}},
      {"math.atan2", {MW_FORMULA((g * b) / (a * a + b * b)), MW_FORMULA(-g * a / (a * a + b * b))}},
      {"math.atanh", {MW_FORMULA(g / (1 - a * a))}},
      {"math.cbrt", {MW_FORMULA(g / (3 * y * y))}},
      {"math.clampf", // The maximum of b, and of the minimum of a and c.
       {MW_FORMULA(share(c, a, share(minimum(a, c), b, g))), MW_FORMULA(share(b, minimum(a, c), g)),
        MW_FORMULA(share(a, c, share(minimum(a, c), b, g)))}},
      {"math.copysign", {MW_FORMULA((g * signOf(a) * signOf(y)))}},
      {"math.cos", {MW_FORMULA(-g * std::sin(a))}},
      {"math.cosh", {MW_FORMULA((g * std::sinh(a)))}},
      {"math.erf", {MW_FORMULA(2 * inv_sqrtpi * g * std::exp(-a * a))}},
      {"math.erfc", {MW_FORMULA(-2 * inv_sqrtpi * g * std::exp(-a * a))}},
      {"math.exp", {MW_FORMULA((g * y))}},
      {"math.exp2", {MW_FORMULA((g * y * ln2))}},
      {"math.expm1", {MW_FORMULA((g * std::exp(a)))}},
      {"math.fma", {MW_FORMULA((g * b)), MW_FORMULA((g * a)), MW_FORMULA(g)}},
      {"math.fpowi", {MW_FORMULA(ofBase(a, b, g))}},
      {"math.log", {MW_FORMULA(g / a)}},
      {"math.log10", {MW_FORMULA(g / (a * ln10))}},
      {"math.log1p", {MW_FORMULA(g / (1 + a))}},
      {"math.log2", {MW_FORMULA(g / (a * ln2))}},
      {"math.powf", {MW_FORMULA(ofBase(a, b, g)), MW_FORMULA(a == 0 ? 0 : g * y * std::log(a))}},
      {"math.rsqrt", {MW_FORMULA(-g * y / (2 * a))}},
      {"math.sin", {MW_FORMULA((g * std::cos(a)))}},
      {"math.sinh", {MW_FORMULA((g * std::cosh(a)))}},
      {"math.sqrt", {MW_FORMULA(g / (2 * y))}},
      {"math.tan", {MW_FORMULA((g * (1 + y * y)))}},
      {"math.tanh", {MW_FORMULA((g * (1 - y * y)))}},
      {"mw.logistic", {MW_FORMULA(g / (2 + 2 * std::cosh(a)))}},
      {"mw.softplus", {MW_FORMULA(g / (1 + std::exp(-a)))}},
  };
}

HostTensor pullBackElementwise(std::string_view name, size_t operand,
                               std::span<const HostTensor> operands, const HostTensor &result,
                               const HostTensor &gradient) {
  static const auto rules = makeDerivatives();
  auto found = rules.find(name);
  Derivative rule = found == rules.end() ? nullptr : found->second[operand];
  if (!rule)
    return {};
  std::array<HostTensor, 3> in{result, result, result};
  for (size_t index = 0; index < operands.size(); ++index)
    in[index] = operands[index].as(DType::F64);

  HostTensor pulled = HostTensor::allocate(DType::F64, gradient.shape);
  ElementReader<double> a(in[0]), b(in[1]), c(in[2]), y(result), g(gradient);
  std::span<double> out = floats(pulled);
  for (size_t i = 0; i < out.size(); ++i)
    out[i] = rule(a[i], b[i], c[i], y[i], g[i]);
  return pulled;
}

void accumulate(HostTensor &total, HostTensor term) {
  if (!total.data)
    std::swap(total, term);
  if (!term.data)
    return;
  HostTensor sum =
      total.data.use_count() == 1 ? total : HostTensor::allocate(DType::F64, total.shape);
  std::span<double> lhs = floats(total), rhs = floats(term), out = floats(sum);
  for (size_t i = 0; i < out.size(); ++i)
    out[i] = lhs[i] + rhs[i];
  total = sum;
}

} // namespace mw::reference
