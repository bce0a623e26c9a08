// The compiler's passes. Passes.td says what each does.
#pragma once

#include "ir/Ops.h"

#include "mlir/Pass/Pass.h"

namespace mw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

} // namespace mw
