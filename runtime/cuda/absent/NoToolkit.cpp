// What is left of the CUDA runtime in a build without NVIDIA's headers.

#include "runtime/cuda/CudaDevice.h"
#include "support/Error.h"

namespace mw::cuda {

template <typename Result, typename... Parameters>
static Result refuse(Parameters...) {
  throw RunError("this build cannot run CUDA code; install the CUDA toolkit, and build again");
}

const DeviceKind kCudaDevices{refuse, refuse, refuse};

std::optional<int> firstGpuCapability() { return std::nullopt; }

} // namespace mw::cuda
