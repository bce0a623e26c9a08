// Arithmetic on floats. The approximate instructions give exact results here.

#include "tests/cuda-simulator/ptx/instructions/Rounding.h"

namespace simulator::ptx {

using RealFunction = double (*)(double, double, double);

/// Of two zeros, the negative one is the smaller.
static double smaller(double a, double b, double) {
  return a == b ? (std::signbit(a) ? a : b) : std::fmin(a, b);
}
static double larger(double a, double b, double) { return -smaller(-a, -b, 0); }

static RealFunction realFunction(Decoder &in) {
  static const std::map<std::string, RealFunction> kFunctions{
      {"add", [](double a, double b, double) { return a + b; }},
      {"sub", [](double a, double b, double) { return a - b; }},
      {"mul", [](double a, double b, double) { return a * b; }},
      {"div", [](double a, double b, double) { return a / b; }},
      {"fma", [](double a, double b, double c) { return std::fma(a, b, c); }},
      {"neg", [](double a, double, double) { return -a; }},
      {"abs", [](double a, double, double) { return std::abs(a); }},
      {"copysign", [](double a, double b, double) { return std::copysign(b, a); }},
      {"min", smaller},
      {"max", larger},
      {"rcp", [](double a, double, double) { return 1 / a; }},
      {"sqrt", [](double a, double, double) { return std::sqrt(a); }},
      {"rsqrt", [](double a, double, double) { return 1 / std::sqrt(a); }},
      {"sin", [](double a, double, double) { return std::sin(a); }},
      {"cos", [](double a, double, double) { return std::cos(a); }},
      {"tanh", [](double a, double, double) { return std::tanh(a); }},
      {"ex2", [](double a, double, double) { return std::exp2(a); }},
      {"lg2", [](double a, double, double) { return std::log2(a); }}};
  auto found = kFunctions.find(in.opcode);
  return found == kFunctions.end() ? nullptr : found->second;
}

Action decodeFloat(Decoder &in) {
  RealFunction function = realFunction(in);
  if (!function || !in.peekType().isFloat())
    return {};
  Type type = in.takeType();
  in.allow({"approx", "full"});
  auto operandOr = [&](size_t index) { return in.slot(std::min(index, in.operandCount() - 1)); };
  return [=, rounding = Rounding(in), keepsNaN = in.take("NaN"), to = in.slot(0), a = in.slot(1),
          b = operandOr(2), c = operandOr(3)](Lane &lane) {
    uint64_t result = 0;
    for (unsigned shift = 0; shift < type.elements * type.bits; shift += type.bits) {
      auto read = [&](Slot slot) { return rounding.read(type, lane.get(slot) >> shift); };
      result |= rounding.round(type, [&] {
        double x = read(a), y = read(b);
        return keepsNaN && std::isunordered(x, y) ? NAN : function(x, y, read(c));
      }) << shift;
    }
    lane.set(to, result);
  };
}

} // namespace simulator::ptx
