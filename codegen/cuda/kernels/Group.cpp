// Kernels that share a launch. Each has a range of the blocks.

#include "codegen/cuda/kernels/Families.h"

namespace mw::cuda {

bool canShareLaunch(KernelOpInterface op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case([](MapKernelOp map) { return !map.getReduction(); })
      .Case([](ScatterKernelOp scatter) { return scatter.getInto() != nullptr; })
      .Case([](MatmulKernelOp matmul) { return hasFewRows(matmul); })
      .Default(false);
}

void printGroup(Printer &out, KernelGroupOp op) {
  out.openSharedStage();
  for (Value result : op.getResults()) {
    Value made = op.getYielded(result);
    out.bind(made, out.nameOf(result));
    TypeSwitch<Operation *>(made.getDefiningOp())
        .Case([&](MapKernelOp map) { printElementwise(out, map); })
        .Case([&](ScatterKernelOp scatter) { printScatter(out, scatter); })
        .Case([&](MatmulKernelOp matmul) { printFewRowsMatmul(out, matmul); });
  }
  out.close();
}

} // namespace mw::cuda
