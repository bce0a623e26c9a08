// The `arith` and `math` ops of a kernel's regions, applied to every lane.
#pragma once

#include "codegen/cpu/emit/Builder.h"

namespace mw::cpu {

/// The result of `op` on `operands`, all held as Elements.h says. No operand makes
/// the code trap.
Expr applyScalarOp(Builder &b, Operation *op, SmallVector<Expr> operands);

} // namespace mw::cpu
