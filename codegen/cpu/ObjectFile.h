// Compiles emitted functions to machine code.
#pragma once

#include "codegen/cpu/Machine.h"

#include "mlir/IR/BuiltinOps.h"

namespace mw::cpu {

/// Loads the dialects that the emitters and `compileToObject` use.
void loadDialects(mlir::MLIRContext &context);

/// A position-independent ELF object. Lowers `module` in place; throws a RunError if it cannot.
std::string compileToObject(mlir::ModuleOp module, const Machine &machine);

} // namespace mw::cpu
