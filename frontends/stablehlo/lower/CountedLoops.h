// Raises what `lax.scan` and `lax.fori_loop` become to counted scans.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw::stablehlo {

/// These stand for dynamic slices and updates until the loops around them have been raised.
Value deferDynamicSlice(TensorBuilder &b, Value input, ValueRange starts, ArrayRef<int64_t> shape);
Value deferDynamicUpdate(TensorBuilder &b, Value input, Value update, ValueRange starts);
/// Lowers those that are left.
void expandDynamicSlices(func::FuncOp function);

/// Returns the results of `loop`, which is just before the builder's insertion point. If its trip
/// count is known, it is replaced by an `mw.scan`. What the loop reads at its counter becomes the
/// scan's slices, and the carries that it fills at its counter become the stacks.
SmallVector<Value> raiseCountedLoop(TensorBuilder &b, WhileOp loop);

} // namespace mw::stablehlo
