// Draws a small program, with its mesh, its rules and the shardings of some of its values.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Any `kKindsOfOp` seeds in a row make every kind of op.
constexpr int64_t kKindsOfOp = 20;

/// The program is continuous in its floats and keeps them modest, so that rounding cannot be taken
/// for a fault. With `loss`, its only result is a scalar that depends on all its ops.
OwningOpRef<ModuleOp> drawProgram(MLIRContext &context, uint64_t seed, bool loss);

} // namespace mw
