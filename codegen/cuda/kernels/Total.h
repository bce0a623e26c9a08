// Spells the totals of device/Reductions.cuh.
#pragma once

#include "codegen/cuda/Expressions.h"
#include "ir/Types.h"

namespace mw::cuda {

/// How values of `element` are combined: floats in at least f32, and integers in 64 bits.
struct Total {
  Reduction reduction;
  Type element;
  /// A long sum of floats is taken in f64, or its error would grow with its length.
  int64_t terms = 0;

  Type type() const {
    if (element.isFloat() && reduction == Reduction::Sum && terms > 1 << 16)
      return Float64Type::get(element.getContext());
    return element.isFloat() ? getAccumulatorType(element)
                             : IntegerType::get(element.getContext(), 64);
  }

  std::string identity() const {
    bool isMax = reduction == Reduction::Max;
    if (reduction == Reduction::Sum)
      return "0";
    if (element.isFloat())
      return isMax ? "-infinity()" : "infinity()";
    if (element.isInteger(1))
      return isMax ? "0" : "1";
    unsigned bits = element.getIntOrFloatBitWidth();
    return literal(IntegerAttr::get(type(), isMax ? llvm::minIntN(bits) : llvm::maxIntN(bits)));
  }

  /// A `Total` that starts from `value`. Only unsigned sums wrap around.
  std::string from(const std::string &value) const {
    std::string held = reduction == Reduction::Sum && !element.isFloat() ? "u64" : typeName(type());
    return llvm::formatv("Total<{0}, {1}>{{{1}({2})}",
                         llvm::convertToCamelFromSnakeCase(stringifyEnum(reduction), true), held,
                         value);
  }
};

} // namespace mw::cuda
