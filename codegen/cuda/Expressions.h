// Scalar types, constants and ops, as CUDA C++ over the names in device/Scalars.cuh.
#pragma once

#include "ir/Types.h"

namespace mw::cuda {

/// Of a scalar, or of a tensor's elements.
std::string typeName(Type type);

std::string literal(TypedAttr number);

/// An `arith` or `math` op on the variables `operands`. Throws a RunError for one that has no CUDA.
std::string expression(Operation *op, ArrayRef<std::string> operands);

} // namespace mw::cuda
