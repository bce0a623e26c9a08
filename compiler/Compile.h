// From a program as it was imported to an executable that fits, and its report.
#pragma once

#include "compiler/Options.h"
#include "compiler/report/Compilation.h"

namespace mw {

/// Stops before code generation, so the executable has no library. Throws an InputError.
Compilation plan(ModuleOp program, const CompileOptions &options);

/// The program that each device would run, as kernels and collectives. This text is not stable.
std::string printDeviceProgram(ModuleOp program, const CompileOptions &options);

/// Compiles for whichever machine is to run it. Throws an InputError, or a RunError if the program
/// does not fit the budget.
Compilation build(ModuleOp program, const CompileOptions &options);

/// Compiles for this job's machines. Throws an InputError, or a RunError if the program does not
/// fit the budget or the free memory, of which `reservedBytes` are reserved.
Compilation compile(ModuleOp program, const CompileOptions &options, int64_t reservedBytes = 0);

/// Throws a RunError, which shows what is live at the peak, if the program exceeds the budget.
void requireWithinBudget(const Report &report, const CompileOptions &options);

/// A copy of `program` in one function, with its attentions recognised.
OwningOpRef<ModuleOp> flatten(ModuleOp program);

/// The same, normalised, and with a backward pass in place of each mw.gradient.
OwningOpRef<ModuleOp> differentiate(ModuleOp program);

} // namespace mw
