// The kernels of an executable as one GPU runs them.
#pragma once

#include "runtime/Executable.h"
#include "runtime/cuda/toolkit/Gpu.h"

namespace mw::cuda {

/// What a launch's stages are given.
struct StageArguments {
  std::vector<std::byte *> buffers;
  std::byte *workspace, *flops;

  std::byte *addressOf(int buffer, int64_t offset) const {
    return (buffer == Gemm::kWorkspace ? workspace : buffers.at(buffer)) + offset;
  }
};

struct LoadedStage {
  const Kernel::Stage &stage;
  /// Null for a call of cuBLAS.
  CUfunction function;

  void launch(StageArguments &arguments, CUstream stream) const;
};

/// By kernel.
using LoadedKernels = std::vector<std::vector<LoadedStage>>;

/// On sm_90 this runs the probe of each kernel for sm_90a, and warns of those that fail. Throws an
/// InputError or a RunError.
LoadedKernels loadKernels(Gpu &gpu, CUstream stream, const Executable &executable,
                          const Images &images);

} // namespace mw::cuda
