// Matmuls through cuBLAS.
#pragma once

#include "runtime/Executable.h"
#include "runtime/cuda/toolkit/Gpu.h"

namespace mw::cuda {

/// Queues a product of the matrices at these three addresses.
using Multiplier =
    std::function<void(const Gemm &, const std::byte *a, const std::byte *b, std::byte *c)>;

/// With a workspace of its own, so that cuBLAS allocates nothing while it runs. Throws a RunError.
Multiplier makeMultiplier(Gpu &gpu, CUstream stream, int64_t workspaceBytes);

} // namespace mw::cuda
