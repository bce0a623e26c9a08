// Reverse-mode differentiation, on the values themselves. It makes no IR.
#pragma once

#include "reference/Interpreter.h"

namespace mw::reference {

/// The results of `op`. `interpreter` holds the values of all the ops before it in its block.
Tensors differentiate(GradientOp op, Interpreter interpreter);

} // namespace mw::reference
