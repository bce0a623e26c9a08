// The elementwise ops of `arith` and `math`, on wide tensors.
#pragma once

#include "reference/numerics/Wide.h"

#include <string_view>

namespace mw::reference {

struct ElementwiseCall {
  /// An operand with one element stands for that element everywhere. The others have one shape.
  std::span<const HostTensor> operands;
  /// The declared element types of the first operand and of the result.
  DType from, to;
};

using ElementwiseFunction = HostTensor (*)(const ElementwiseCall &);

/// The function for an op such as "arith.addf", or "arith.cmpi slt" for a comparison; or null.
///
/// What `arith` leaves undefined has a value here: an integer divided by zero gives 0, a shift by
/// the width or more shifts every bit out, and a float converts to the nearest integer in range,
/// NaN to 0.
ElementwiseFunction findElementwise(std::string_view name);

} // namespace mw::reference
