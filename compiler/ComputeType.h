// The float type in which a program computes.
#pragma once

#include "ir/Ops.h"
#include "support/DType.h"

namespace mw {

/// The declared one, or else the float type of which the entry function's arguments hold the most
/// elements, or else f32.
DType getComputeType(ModuleOp module);
/// For a program whose arguments have another type, as master weights do.
void declareComputeType(ModuleOp module, DType dtype);

/// Makes every narrower float of the program a `dtype`. Throws an InputError if its compute type is
/// not narrower, or the same: the text does not say which of its floats must stay as they are.
void widenComputeType(ModuleOp module, DType dtype);

} // namespace mw
