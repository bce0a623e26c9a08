// Turns a device's fused program into the runtime's schedule.
#pragma once

#include "codegen/Target.h"
#include "passes/memory/MemoryPlan.h"

namespace mw {

/// The distinct kernels of a function. Ops that differ only in their buffers share one.
class KernelTable {
public:
  KernelTable(func::FuncOp function, const Target &target);

  ArrayRef<NamedKernel> kernels() const { return distinct; }
  ArrayRef<KernelPlan> plans() const { return planned; }
  size_t indexOf(Operation *kernel) const { return indices.at(kernel); }
  const KernelPlan &planOf(Operation *kernel) const { return planned[indexOf(kernel)]; }

private:
  std::vector<NamedKernel> distinct;
  std::vector<KernelPlan> planned;
  DenseMap<Operation *, size_t> indices;
};

/// Completes `executable`, which has its mesh and signature, with all but the kernels' code.
void assemble(func::FuncOp function, const KernelTable &kernels, const MemoryPlan &memory,
              Executable &executable);

} // namespace mw
