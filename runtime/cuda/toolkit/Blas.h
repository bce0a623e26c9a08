// Matmuls through cuBLAS.
#pragma once

#include "runtime/Executable.h"
#include "runtime/cuda/toolkit/Gpu.h"

namespace mw::cuda {

using MatrixAddress = std::function<std::byte *(const Gemm::Matrix &)>;

/// Queues a product. The `Gemm` must stay where it is for as long as the multiplier lives.
using Multiplier = std::function<void(const Gemm &, const MatrixAddress &)>;

/// With a workspace of its own, so that cuBLAS allocates nothing while it runs. Throws a RunError.
Multiplier makeMultiplier(Gpu &gpu, CUstream stream, int64_t workspaceBytes);

} // namespace mw::cuda
