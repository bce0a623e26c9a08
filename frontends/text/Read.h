// Reads text IR.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// The verified module in a file, or null after a diagnostic.
OwningOpRef<ModuleOp> readTextIR(MLIRContext &context, const std::string &path);

} // namespace mw
