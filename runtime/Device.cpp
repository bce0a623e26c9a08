#include "runtime/Device.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cuda/CudaDevice.h"
#include "support/Error.h"

namespace mw {

const DeviceKind &DeviceKind::of(const Platform &platform) {
  if (platform.target == "cpu")
    return kCpuDevices;
  if (platform.target == "cuda")
    return cuda::kCudaDevices;
  throw InputError("this release cannot run code for the target '" + platform.target + "'");
}

} // namespace mw
