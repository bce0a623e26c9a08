// One line of arithmetic for each elementwise op.
#include "reference/numerics/Elementwise.h"

#include "reference/numerics/Reductions.h"

#include <algorithm>
#include <bit>
#include <map>

namespace mw::reference {

using Table = std::map<std::string_view, ElementwiseFunction>;

/// Applies `function` to elements of the types `In`.
template <typename Out, typename... In, typename Function>
static HostTensor map(const ElementwiseCall &call, Function function) {
  auto extent = [](const HostTensor &x) { return std::pair(x.size(), x.shape.size()); };
  HostTensor result = HostTensor::allocate(
      kWideType<Out>, std::ranges::max_element(call.operands, {}, extent)->shape);
  std::span<Out> out = elements<Out>(result);
  [&]<size_t... Index>(std::index_sequence<Index...>) {
    [&](ElementReader<In>... in) {
      for (size_t i = 0; i < out.size(); ++i)
        out[i] = function(in[i]...);
    }(ElementReader<In>(call.operands[Index])...);
  }(std::index_sequence_for<In...>());
  return result;
}

//===------------------------------------------------------------------------------------------===//
// Floats
//===------------------------------------------------------------------------------------------===//

#define MW_UNARY(Out, expression)                                                                  \
  [](const ElementwiseCall &call) {                                                                \
    return map<Out, double>(call, [](double a) { return expression; });                            \
  }
#define MW_BINARY(Out, expression)                                                                 \
  [](const ElementwiseCall &call) {                                                                \
    return map<Out, double, double>(call, [](double a, double b) { return expression; });          \
  }

static HostTensor fusedMultiplyAdd(const ElementwiseCall &call) {
  return map<double, double, double, double>(
      call, [](double a, double b, double c) { return std::fma(a, b, c); });
}

static HostTensor clampFloat(const ElementwiseCall &call) {
  return map<double, double, double, double>(
      call, [](double a, double low, double high) { return maximum(minimum(a, high), low); });
}

static HostTensor integerPower(const ElementwiseCall &call) {
  return map<double, double, int64_t>(call, [](double a, int64_t b) { return std::pow(a, b); });
}

static Table floatOps() {
  return {
      {"arith.addf", MW_BINARY(double, a + b)},
      {"arith.subf", MW_BINARY(double, a - b)},
      {"arith.mulf", MW_BINARY(double, (a * b))},
      {"arith.divf", MW_BINARY(double, a / b)},
      {"arith.remf", MW_BINARY(double, std::fmod(a, b))},
      {"arith.maximumf", MW_BINARY(double, maximum(a, b))},
      {"arith.minimumf", MW_BINARY(double, minimum(a, b))},
      {"arith.maxnumf", MW_BINARY(double, std::fmax(a, b))},
      {"arith.minnumf", MW_BINARY(double, std::fmin(a, b))},
      {"arith.negf", MW_UNARY(double, -a)},
      {"math.absf", MW_UNARY(double, std::fabs(a))},
      {"math.acos", MW_UNARY(double, std::acos(a))},
      {"math.acosh", MW_UNARY(double, std::acosh(a))},
      {"math.asin", MW_UNARY(double, std::asin(a))},
      {"math.asinh", MW_UNARY(double, std::asinh(a))},
      {"math.atan", MW_UNARY(double, std::atan(a))},
      {"math.atan2", MW_BINARY(double, std::atan2(a, b))},
      {"math.atanh", MW_UNARY(double, std::atanh(a))},
      {"math.cbrt", MW_UNARY(double, std::cbrt(a))},
      {"math.ceil", MW_UNARY(double, std::ceil(a))},
      {"math.clampf", clampFloat},
      {"math.copysign", MW_BINARY(double, std::copysign(a, b))},
      {"math.cos", MW_UNARY(double, std::cos(a))},
      {"math.cosh", MW_UNARY(double, std::cosh(a))},
      {"math.erf", MW_UNARY(double, std::erf(a))},
      {"math.erfc", MW_UNARY(double, std::erfc(a))},
      {"math.exp", MW_UNARY(double, std::exp(a))},
      {"math.exp2", MW_UNARY(double, std::exp2(a))},
      {"math.expm1", MW_UNARY(double, std::expm1(a))},
      {"math.floor", MW_UNARY(double, std::floor(a))},
      {"math.fma", fusedMultiplyAdd},
      {"math.fpowi", integerPower},
      {"math.log", MW_UNARY(double, std::log(a))},
      {"math.log10", MW_UNARY(double, std::log10(a))},
      {"math.log1p", MW_UNARY(double, std::log1p(a))},
      {"math.log2", MW_UNARY(double, std::log2(a))},
      {"math.powf", MW_BINARY(double, std::pow(a, b))},
      {"math.round", MW_UNARY(double, std::round(a))},
      {"math.roundeven", MW_UNARY(double, std::nearbyint(a))},
      {"math.rsqrt", MW_UNARY(double, 1 / std::sqrt(a))},
      {"math.sin", MW_UNARY(double, std::sin(a))},
      {"math.sinh", MW_UNARY(double, std::sinh(a))},
      {"math.sqrt", MW_UNARY(double, std::sqrt(a))},
      {"math.tan", MW_UNARY(double, std::tan(a))},
      {"math.tanh", MW_UNARY(double, std::tanh(a))},
      {"math.trunc", MW_UNARY(double, std::trunc(a))},
      {"mw.logistic", MW_UNARY(double, 1 / (1 + std::exp(-a)))},
      {"mw.softplus", MW_UNARY(double, a > 40 ? a : std::log1p(std::exp(a)))},

      {"math.isfinite", MW_UNARY(int64_t, std::isfinite(a))},
      {"math.isinf", MW_UNARY(int64_t, std::isinf(a))},
      {"math.isnan", MW_UNARY(int64_t, std::isnan(a))},
      {"arith.cmpf false", MW_BINARY(int64_t, false)},
      {"arith.cmpf oeq", MW_BINARY(int64_t, a == b)},
      {"arith.cmpf ogt", MW_BINARY(int64_t, a > b)},
      {"arith.cmpf oge", MW_BINARY(int64_t, a >= b)},
      {"arith.cmpf olt", MW_BINARY(int64_t, a < b)},
      {"arith.cmpf ole", MW_BINARY(int64_t, a <= b)},
      {"arith.cmpf one", MW_BINARY(int64_t, std::islessgreater(a, b))},
      {"arith.cmpf ord", MW_BINARY(int64_t, !std::isunordered(a, b))},
      {"arith.cmpf ueq", MW_BINARY(int64_t, !std::islessgreater(a, b))},
      {"arith.cmpf ugt", MW_BINARY(int64_t, !(a <= b))},
      {"arith.cmpf uge", MW_BINARY(int64_t, !(a < b))},
      {"arith.cmpf ult", MW_BINARY(int64_t, !(a >= b))},
      {"arith.cmpf ule", MW_BINARY(int64_t, !(a > b))},
      {"arith.cmpf une", MW_BINARY(int64_t, a != b)},
      {"arith.cmpf uno", MW_BINARY(int64_t, std::isunordered(a, b))},
      {"arith.cmpf true", MW_BINARY(int64_t, true)},
  };
}

//===------------------------------------------------------------------------------------------===//
// Integers
//===------------------------------------------------------------------------------------------===//

/// `expression` sees the operands as signed `a` and `b` and as unsigned `ua` and `ub`, and their
/// width as `bits`. Its value wraps around the result's width.
#define MW_INTEGER(expression)                                                                     \
  [](const ElementwiseCall &call) {                                                                \
    Width from(call.from), to(call.to);                                                            \
    HostTensor pair[] = {call.operands.front(), call.operands.back()};                             \
    return map<int64_t, int64_t, int64_t>({pair}, [=](int64_t x, int64_t y) {                      \
      [[maybe_unused]] int64_t a = from.asSigned(x), b = from.asSigned(y);                         \
      [[maybe_unused]] uint64_t ua = from.asUnsigned(x), ub = from.asUnsigned(y);                  \
      [[maybe_unused]] uint64_t bits = from.bits;                                                  \
      return to.wrap(expression);                                                                  \
    });                                                                                            \
  }

static uint64_t quotient(int64_t a, int64_t b) {
  if (b == -1) // The lowest integer would trap.
    return -static_cast<uint64_t>(a);
  return b == 0 ? 0 : a / b;
}

static int64_t modulus(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

static uint64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1)
    return 0;
  uint64_t result = 1, square = base;
  for (uint64_t rest = exponent; rest != 0; rest >>= 1, square *= square)
    if (rest & 1)
      result *= square;
  return result;
}

static Table integerOps() {
  return {
      {"arith.addi", MW_INTEGER(ua + ub)},
      {"arith.subi", MW_INTEGER(ua - ub)},
      {"arith.muli", MW_INTEGER((ua * ub))},
      {"arith.divsi", MW_INTEGER(quotient(a, b))},
      {"arith.divui", MW_INTEGER(ub == 0 ? 0 : ua / ub)},
      {"arith.floordivsi", MW_INTEGER(quotient(a, b) - (modulus(a, b) != 0 && (a < 0) != (b < 0)))},
      {"arith.ceildivsi", MW_INTEGER(quotient(a, b) + (modulus(a, b) != 0 && (a < 0) == (b < 0)))},
      {"arith.ceildivui", MW_INTEGER(ub == 0 ? 0 : ua / ub + (ua % ub != 0))},
      {"arith.remsi", MW_INTEGER(modulus(a, b))},
      {"arith.remui", MW_INTEGER(ub == 0 ? 0 : ua % ub)},
      {"arith.andi", MW_INTEGER((ua & ub))},
      {"arith.ori", MW_INTEGER(ua | ub)},
      {"arith.xori", MW_INTEGER(ua ^ ub)},
      {"arith.shli", MW_INTEGER(ub < bits ? ua << ub : 0)},
      {"arith.shrui", MW_INTEGER(ub < bits ? ua >> ub : 0)},
      {"arith.shrsi", MW_INTEGER(a >> std::min(ub, bits - 1))},
      {"arith.maxsi", MW_INTEGER(std::max(a, b))},
      {"arith.minsi", MW_INTEGER(std::min(a, b))},
      {"arith.maxui", MW_INTEGER(std::max(ua, ub))},
      {"arith.minui", MW_INTEGER(std::min(ua, ub))},
      {"arith.extsi", MW_INTEGER(a)},
      {"arith.extui", MW_INTEGER(ua)},
      {"arith.trunci", MW_INTEGER(ua)},
      {"math.absi", MW_INTEGER(a < 0 ? -ua : ua)},
      {"math.ctlz", MW_INTEGER(bits - std::bit_width(ua))},
      {"math.cttz", MW_INTEGER(ua == 0 ? bits : std::countr_zero(ua))},
      {"math.ctpop", MW_INTEGER(std::popcount(ua))},
      {"math.ipowi", MW_INTEGER(power(a, b))},

      {"arith.cmpi eq", MW_INTEGER(a == b)},
      {"arith.cmpi ne", MW_INTEGER(a != b)},
      {"arith.cmpi slt", MW_INTEGER(a < b)},
      {"arith.cmpi sle", MW_INTEGER(a <= b)},
      {"arith.cmpi sgt", MW_INTEGER(a > b)},
      {"arith.cmpi sge", MW_INTEGER(a >= b)},
      {"arith.cmpi ult", MW_INTEGER(ua < ub)},
      {"arith.cmpi ule", MW_INTEGER(ua <= ub)},
      {"arith.cmpi ugt", MW_INTEGER(ua > ub)},
      {"arith.cmpi uge", MW_INTEGER(ua >= ub)},
  };
}

//===------------------------------------------------------------------------------------------===//
// Conversions and selection
//===------------------------------------------------------------------------------------------===//

static HostTensor unchanged(const ElementwiseCall &call) { return call.operands.front(); }

static HostTensor signedToFloat(const ElementwiseCall &call) {
  return map<double, int64_t>(
      call, [from = Width(call.from)](int64_t a) { return static_cast<double>(from.asSigned(a)); });
}

static HostTensor unsignedToFloat(const ElementwiseCall &call) {
  return map<double, int64_t>(call, [from = Width(call.from)](int64_t a) {
    return static_cast<double>(from.asUnsigned(a));
  });
}

static HostTensor floatToSigned(const ElementwiseCall &call) {
  Width to(call.to);
  double limit = std::ldexp(1.0, to.bits - 1);
  uint64_t highest = (uint64_t{1} << (to.bits - 1)) - 1;
  return map<int64_t, double>(call, [=](double a) -> int64_t {
    if (std::isnan(a))
      return 0;
    return to.wrap(a >= limit ? highest : static_cast<int64_t>(std::max(a, -limit)));
  });
}

static HostTensor floatToUnsigned(const ElementwiseCall &call) {
  Width to(call.to);
  double limit = std::ldexp(1.0, to.bits);
  return map<int64_t, double>(call, [=](double a) {
    return to.wrap(a >= limit ? ~uint64_t{0} : static_cast<uint64_t>(std::fmax(a, 0.0)));
  });
}

/// The one op that rounds a float to its declared type, since only that has the bits.
static HostTensor bitcast(const ElementwiseCall &call) {
  HostTensor bits = call.operands.front().as(call.from);
  bits.dtype = call.to;
  return widen(bits, call.to);
}

static HostTensor choose(const ElementwiseCall &call) {
  auto either = [](int64_t condition, auto a, auto b) { return condition ? a : b; };
  return isFloat(call.to) ? map<double, int64_t, double, double>(call, either)
                          : map<int64_t, int64_t, int64_t, int64_t>(call, either);
}

ElementwiseFunction findElementwise(std::string_view name) {
  static const Table table = [] {
    Table all = {
        {"arith.extf", unchanged},       {"arith.truncf", unchanged},
        {"arith.sitofp", signedToFloat}, {"arith.uitofp", unsignedToFloat},
        {"arith.fptosi", floatToSigned}, {"arith.fptoui", floatToUnsigned},
        {"arith.bitcast", bitcast},      {"arith.select", choose},
    };
    all.merge(floatOps());
    all.merge(integerOps());
    return all;
  }();
  auto found = table.find(name);
  return found == table.end() ? nullptr : found->second;
}

} // namespace mw::reference
