// Imports StableHLO, as JAX prints it.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Lets `context` parse the ops and attributes of StableHLO, CHLO and Shardy.
void loadStablehloSyntax(MLIRContext &context);

/// Whether a parsed module is StableHLO, and not text IR.
bool isStablehlo(ModuleOp module);

/// Converts `source`, which was read from `path`, and inlines every call. The result has yet to be
/// verified, and `source` is modified. Emits a remark for each thing that is dropped or not
/// honoured. Throws an InputError.
OwningOpRef<ModuleOp> importStablehlo(ModuleOp source, StringRef path);

} // namespace mw
