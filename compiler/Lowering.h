// The pipeline: one trip from a program as it was imported to all of an executable but its code.
#pragma once

#include "compiler/Assemble.h"
#include "compiler/Compile.h"

namespace mw {

/// The most tokens in a block, unless memory is short. A matmul of more rows is no faster.
constexpr int64_t kDefaultTokenBlock = 2048;

struct Lowering {
  Compilation compilation;
  /// The device's program, to whose ops `kernels` refer.
  OwningOpRef<ModuleOp> module;
  std::vector<NamedKernel> kernels;

  const Report &report() const { return compilation.report; }
};

std::unique_ptr<Target> createTarget(const CompileOptions &options);

/// Takes the fastest of each choice that `options` leave open, whatever their budget. Throws an
/// InputError.
Lowering lower(ModuleOp program, const CompileOptions &options, const Target &target);

} // namespace mw
