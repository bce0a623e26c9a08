// Sums, maxima and minima, as generated code.
#pragma once

#include "codegen/cpu/emit/Builder.h"

namespace mw::cpu {

/// How values are combined into a total of `type`. A maximum or a minimum keeps any NaN.
struct Accumulator {
  Reduction reduction;
  Type type;

  Expr identity() const {
    bool isMax = reduction == Reduction::Max;
    if (reduction == Reduction::Sum)
      return 0;
    if (isa<FloatType>(type))
      return (isMax ? -1 : 1) * std::numeric_limits<double>::infinity();
    if (type.isInteger(1))
      return !isMax;
    int64_t largest = llvm::maxIntN(type.getIntOrFloatBitWidth());
    return isMax ? -largest - 1 : largest;
  }

  Expr combine(Expr total, Expr x) const {
    bool isMax = reduction == Reduction::Max;
    x = convert(x, type);
    if (reduction == Reduction::Sum)
      return total + x;
    if (type.isInteger(1))
      return isMax ? total | x : total & x;
    Expr extreme = isMax ? max(x, total) : min(x, total);
    return x.isFloat() ? select(isNan(x), x, extreme) : extreme;
  }
};

} // namespace mw::cpu
