// Runs the pipelines on an imported program, which gives an executable without its code, and a
// report.
#pragma once

#include "compiler/Assemble.h"
#include "compiler/Compile.h"
#include "passes/Pipelines.h"

namespace mw {

struct Lowering {
  Compilation compilation;
  /// The device's program, to whose ops `kernels` refer.
  OwningOpRef<ModuleOp> module;
  std::vector<NamedKernel> kernels;
  /// The same program before fusion, if the target takes that.
  OwningOpRef<ModuleOp> unfused;

  const Report &report() const { return compilation.report; }
};

std::unique_ptr<Target> createTarget(const CompileOptions &options);

/// Takes the fastest of each choice that `options` leave open, whatever their budget. Throws an
/// InputError.
Lowering lower(ModuleOp program, const CompileOptions &options, const Target &target);

/// A copy of the program in the fewest kinds of op. Throws an InputError.
OwningOpRef<ModuleOp> normalise(ModuleOp program);

} // namespace mw
