// Imports StableHLO, as JAX prints it.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Lets `context` parse the ops and attributes of StableHLO, CHLO and Shardy.
void loadStablehloSyntax(MLIRContext &context);

/// Whether a parsed module is StableHLO, and not text IR.
bool isStablehlo(ModuleOp module);

/// The program that `source`, which was read from `path`, stands for, with every call inlined. It
/// has yet to be verified. Throws an InputError.
OwningOpRef<ModuleOp> importStablehlo(ModuleOp source, StringRef path);

} // namespace mw
