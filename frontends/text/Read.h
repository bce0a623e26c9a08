// Reads text IR.
#pragma once

#include "ir/Ops.h"

#include "llvm/Support/MemoryBuffer.h"

namespace mw {

/// The verified module in a file, or null after a diagnostic.
OwningOpRef<ModuleOp> readTextIR(MLIRContext &context, const std::string &path);
/// The same for text that is in memory, and ends with a null.
OwningOpRef<ModuleOp> parseTextIR(MLIRContext &context, const llvm::MemoryBuffer &buffer);

/// One attribute, or null after a diagnostic.
Attribute parseAttributeText(MLIRContext &context, StringRef text);

} // namespace mw
