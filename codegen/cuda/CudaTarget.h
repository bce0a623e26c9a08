// The CUDA back end.
#pragma once

#include "codegen/Target.h"

#include <memory>

namespace mw {

/// `arch` is as `cuda::GpuSubtarget::named` takes it. Planning needs nothing of NVIDIA's, and
/// generating code only NVRTC.
std::unique_ptr<Target> createCudaTarget(std::string_view arch, bool allowsTf32 = false);

} // namespace mw
