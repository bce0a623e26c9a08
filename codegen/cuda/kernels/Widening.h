// Widens a matmul's narrow weights for cuBLAS, which cannot do that as it reads them.
#pragma once

#include "codegen/cuda/Printer.h"

namespace mw::cuda {

/// Prints a stage that leaves the second operand in the workspace, and gives the view of it there.
DeviceView printWidening(Printer &out, MatmulKernelOp op);

} // namespace mw::cuda
