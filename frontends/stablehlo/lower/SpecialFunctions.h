// The functions of CHLO that `math` has no op for.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw::stablehlo {

Value inverseErf(TensorBuilder &b, Value x);
Value logGamma(TensorBuilder &b, Value x);
Value digamma(TensorBuilder &b, Value x);
Value nextAfter(TensorBuilder &b, Value x, Value toward);

} // namespace mw::stablehlo
