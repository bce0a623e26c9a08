// Reading and writing a box of a tensor at an offset that the program computes.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// These two take an integer tensor of rank 0 for each dimension, and clamp it so that the box
/// fits.
Value dynamicSlice(TensorBuilder &b, Value input, ValueRange starts, ArrayRef<int64_t> shape);
Value dynamicUpdateSlice(TensorBuilder &b, Value input, Value update, ValueRange starts);

} // namespace mw
