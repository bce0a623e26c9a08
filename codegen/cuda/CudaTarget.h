// The CUDA back end.
#pragma once

#include "codegen/Target.h"

#include <memory>
#include <optional>

namespace mw {

struct CudaOptions {
  /// Whether matmuls of f32 may round their operands to TF32.
  bool allowsTf32 = false;
  /// The JSON of a `cuda::TilingTable`, which takes precedence over the shipped one.
  std::optional<std::string> tilings;
  /// Whether the library has only the source, for another machine to compile.
  bool sourceOnly = false;
};

/// `arch` is as `cuda::GpuSubtarget::named` takes it. Planning needs nothing of NVIDIA's, and
/// generating code only NVRTC.
std::unique_ptr<Target> createCudaTarget(std::string_view arch, const CudaOptions &options = {});

} // namespace mw
