// Compiles emitted functions to machine code.
#pragma once

#include "codegen/cpu/CpuSubtarget.h"

#include "mlir/IR/BuiltinOps.h"

namespace mw::cpu {

/// Loads the dialects that the emitters and `compileToObjects` use.
void loadDialects(mlir::MLIRContext &context);

/// Position-independent ELF objects, which are the same on any number of cores. Takes the functions
/// out of `module`; throws a RunError if it cannot compile them.
std::vector<std::string> compileToObjects(mlir::ModuleOp module, const CpuSubtarget &subtarget);

} // namespace mw::cpu
