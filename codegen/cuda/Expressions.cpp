// The CUDA spelling of each scalar op.
#include "codegen/cuda/Expressions.h"

#include "ir/Program.h"
#include "support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <charconv>

namespace mw::cuda {

std::string typeName(Type type) { return std::string(toString(getDType(type))); }

static std::string converted(Type type, const std::string &text) {
  return typeName(type) + "(" + text + ")";
}

static bool isHalf(Type type) { return type.isF16() || type.isBF16(); }

static std::string floatLiteral(FloatAttr number) {
  double value = number.getValueAsDouble();
  if (!std::isfinite(value))
    return std::isnan(value) ? "notANumber()" : value < 0 ? "-infinity()" : "infinity()";
  // The fewest digits that read back as the same number.
  std::array<char, 32> digits{};
  bool isDouble = number.getType().isF64();
  char *end = isDouble ? std::to_chars(digits.begin(), digits.end(), value).ptr
                       : std::to_chars(digits.begin(), digits.end(), static_cast<float>(value)).ptr;
  std::string text(digits.begin(), end);
  return text + (text.find_first_of(".e") == std::string::npos ? ".0" : "") + (isDouble ? "" : "f");
}

std::string literal(TypedAttr number) {
  Type type = number.getType();
  if (auto real = dyn_cast<FloatAttr>(number))
    return isHalf(type) ? converted(type, floatLiteral(real)) : floatLiteral(real);
  APInt value = cast<IntegerAttr>(number).getValue();
  if (type.isInteger(1))
    return value.isZero() ? "false" : "true";
  return value.getSExtValue() == INT64_MIN ? "i64(1ULL << 63)"
                                           : std::to_string(value.getSExtValue());
}

/// `$0` is the first operand, in at least f32 if it is a float. `s0` and `u0` after the dollar are
/// an integer as an i64 and as a u64, `$r0` is the operand as it is, `$w` its width, `$n` its least
/// normal number and `$t` the result's type. The value is converted to that type, which rounds a
/// float and wraps an integer.
static const llvm::StringMap<StringRef> &patterns() {
  static const llvm::StringMap<StringRef> table = {
      {"addf", "$0 + $1"},
      {"subf", "$0 - $1"},
      {"mulf", "$0 * $1"},
      {"divf", "$0 / $1"},
      {"negf", "-$0"},
      {"remf", "fmod($0, $1)"},
      {"maximumf", "maximum($0, $1)"},
      {"minimumf", "minimum($0, $1)"},
      {"maxnumf", "fmax($0, $1)"},
      {"minnumf", "fmin($0, $1)"},
      {"absf", "fabs($0)"},
      {"isnormal", "isfinite($0) && fabs($0) >= $n"},
      {"atan2", "atan2($0, $1)"},
      {"clampf", "maximum(minimum($0, $2), $1)"},
      {"copysign", "copysign($0, $1)"},
      {"fma", "fma($0, $1, $2)"},
      {"fpowi", "pow(f64($0), f64($s1))"},
      {"powf", "pow($0, $1)"},
      {"roundeven", "rint($0)"},

      {"addi", "$u0 + $u1"},
      {"subi", "$u0 - $u1"},
      {"muli", "$u0 * $u1"},
      {"divsi", "quotient($s0, $s1)"},
      {"divui", "quotient($u0, $u1)"},
      {"floordivsi", "floorQuotient($s0, $s1)"},
      {"ceildivsi", "ceilQuotient($s0, $s1)"},
      {"ceildivui", "ceilQuotient($u0, $u1)"},
      {"remsi", "modulus($s0, $s1)"},
      {"remui", "modulus($u0, $u1)"},
      {"andi", "$0 & $1"},
      {"ori", "$0 | $1"},
      {"xori", "$0 ^ $1"},
      {"shli", "$u1 < $w ? $u0 << $u1 : 0"},
      {"shrui", "$u1 < $w ? $u0 >> $u1 : 0"},
      {"shrsi", "$s0 >> minimum($u1, 63ULL)"},
      {"maxsi", "maximum($s0, $s1)"},
      {"minsi", "minimum($s0, $s1)"},
      {"maxui", "maximum($u0, $u1)"},
      {"minui", "minimum($u0, $u1)"},
      {"absi", "$s0 < 0 ? -$u0 : $u0"},
      {"ctlz", "__clzll($u0) - (64 - $w)"},
      {"cttz", "$0 ? __ffsll($u0) - 1 : $w"},
      {"ctpop", "__popcll($u0)"},
      {"ipowi", "power($s0, $s1)"},

      {"extf", "$0"},
      {"truncf", "$0"},
      {"extsi", "$s0"},
      {"extui", "$u0"},
      {"trunci", "$0"},
      {"sitofp", "$s0"},
      {"uitofp", "$u0"},
      {"fptosi", "i64($0)"},
      {"fptoui", "u64($0)"},
      {"bitcast", "bitcast<$t>($r0)"},
      {"select", "$0 ? $r1 : $r2"},

      {"cmpi eq", "$0 == $1"},
      {"cmpi ne", "$0 != $1"},
      {"cmpi slt", "$s0 < $s1"},
      {"cmpi sle", "$s0 <= $s1"},
      {"cmpi sgt", "$s0 > $s1"},
      {"cmpi sge", "$s0 >= $s1"},
      {"cmpi ult", "$u0 < $u1"},
      {"cmpi ule", "$u0 <= $u1"},
      {"cmpi ugt", "$u0 > $u1"},
      {"cmpi uge", "$u0 >= $u1"},
      {"cmpf false", "false"},
      {"cmpf oeq", "$0 == $1"},
      {"cmpf ogt", "$0 > $1"},
      {"cmpf oge", "$0 >= $1"},
      {"cmpf olt", "$0 < $1"},
      {"cmpf ole", "$0 <= $1"},
      {"cmpf one", "$0 < $1 || $0 > $1"},
      {"cmpf ord", "!unordered($0, $1)"},
      {"cmpf ueq", "!($0 < $1 || $0 > $1)"},
      {"cmpf ugt", "!($0 <= $1)"},
      {"cmpf uge", "!($0 < $1)"},
      {"cmpf ult", "!($0 >= $1)"},
      {"cmpf ule", "!($0 > $1)"},
      {"cmpf une", "$0 != $1"},
      {"cmpf uno", "unordered($0, $1)"},
      {"cmpf true", "true"},
  };
  return table;
}

/// The functions of one float that `math` and CUDA call by the same name.
constexpr StringRef kFunctions[] = {
    "acos",     "acosh", "asin",  "asinh", "atan",  "atanh", "cbrt",  "ceil",
    "cos",      "cosh",  "erf",   "erfc",  "exp",   "exp2",  "expm1", "floor",
    "isfinite", "isinf", "isnan", "log",   "log10", "log1p", "log2",  "round",
    "rsqrt",    "sin",   "sinh",  "sqrt",  "tan",   "tanh",  "trunc"};

static std::string patternOf(Operation *op) {
  std::string name = op->getName().stripDialect().str();
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    name += " " + stringifyEnum(compare.getPredicate()).str();
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    name += " " + stringifyEnum(compare.getPredicate()).str();
  if (llvm::is_contained(kFunctions, name))
    return name + "($0)";
  if (auto found = patterns().find(name); found != patterns().end())
    return found->second.str();
  throw RunError(formatLocation(op->getLoc()) + ": '" + op->getName().getStringRef().str() +
                 "' has no CUDA spelling; use --target cpu, or write it with other ops");
}

/// `form` is 's', 'u', 'r', or 0 for the plain form.
static std::string operandText(char form, const std::string &name, Type type) {
  if (form == 'u')
    return "bits(" + name + ")";
  if (form == 's' && !type.isInteger(64))
    return (type.isInteger(1) ? "-i64(" : "i64(") + name + ")";
  return form == 0 && isHalf(type) ? "f32(" + name + ")" : name;
}

std::string expression(Operation *op, ArrayRef<std::string> operands) {
  Type type = op->getResult(0).getType();
  std::string pattern = patternOf(op), text;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '$') {
      text += pattern[at];
    } else if (pattern[++at] == 't') {
      text += typeName(type);
    } else if (pattern[at] == 'n') {
      auto real = cast<FloatType>(op->getOperand(0).getType());
      text +=
          literal(FloatAttr::get(real, APFloat::getSmallestNormalized(real.getFloatSemantics())));
    } else if (pattern[at] == 'w') {
      text += std::to_string(op->getOperand(0).getType().getIntOrFloatBitWidth());
    } else {
      char form = llvm::isDigit(pattern[at]) ? '\0' : pattern[at++];
      unsigned index = pattern[at] - '0';
      text += operandText(form, operands[index], op->getOperand(index).getType());
    }
  }
  if (isHalf(type) && !isa<arith::SelectOp, arith::BitcastOp>(op))
    return converted(type, text);
  // C++ converts to bool by comparing with zero, not by keeping the low bit.
  bool isLogic = isa<arith::CmpIOp, arith::CmpFOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp,
                     arith::SelectOp>(op);
  return type.isInteger(1) && !isLogic ? "(" + text + ") & 1" : text;
}

} // namespace mw::cuda
