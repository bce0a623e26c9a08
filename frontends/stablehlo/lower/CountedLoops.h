// Raises what `lax.scan` and `lax.fori_loop` become to counted scans.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw::stablehlo {

/// These stand for dynamic slices and updates until the loops around them have been raised.
Value deferDynamicSlice(TensorBuilder &b, Value input, ValueRange starts, ArrayRef<int64_t> shape);
Value deferDynamicUpdate(TensorBuilder &b, Value input, Value update, ValueRange starts);
/// Lowers those that are left.
void expandDynamicSlices(func::FuncOp function);

/// Gives the results of a while loop, which stands just before the builder. If it counts from one
/// constant to another, it is replaced by a counted scan, whose slices are what it reads by its
/// counter, and whose stacks are the carries that it fills by it.
SmallVector<Value> raiseCountedLoop(TensorBuilder &b, WhileOp loop);

} // namespace mw::stablehlo
