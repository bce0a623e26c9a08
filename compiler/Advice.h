// Finds what a user may want to change.
#pragma once

#include "compiler/Lowering.h"

namespace mw {

/// Large tensors that many devices hold, a duplicated cache, and upcasts that are stored.
void adviseOnTensors(const Executable &executable, func::FuncOp sharded, Report &report);

/// Constraints that force a reshard or change nothing, and rules that never fire. To tell whether a
/// constraint matters, the program is lowered again without it.
void adviseOnAnnotations(ModuleOp program, const CompileOptions &options, const Target &target,
                         Report &report);

} // namespace mw
