// Replaces the ops that stand for simpler ones, and those that only speak to differentiation.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Whether `function` holds an `mw.gradient`.
bool asksForGradient(func::FuncOp function);

/// Decomposes each op that can be. While a gradient is still asked for, an op with a derivative of
/// its own stays whole.
void decompose(func::FuncOp function);

/// Erases `mw.stop_gradient` and `mw.custom_gradient`, and inlines `mw.remat`, unless a gradient is
/// still asked for.
void eraseGradientDirectives(func::FuncOp function);

} // namespace mw
