// Gives a function a derivative in place of the one that its formula has.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// `y`, whose cotangent `backward` turns into that of `x`. It may use any earlier value.
Value withGradient(TensorBuilder &b, Value y, Value x, function_ref<Value(Value)> backward);

} // namespace mw
