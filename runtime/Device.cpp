#include "runtime/Device.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/xla/XlaDevice.h"
#include "support/Error.h"

namespace mw {

const DeviceKind &DeviceKind::of(const Platform &platform) {
  if (platform.target == "cpu")
    return kCpuDevices;
  if (platform.target == "cuda")
    return cuda::kCudaDevices;
  if (platform.target == "xla")
    return xla::kXlaDevices;
  throw InputError("this release cannot run code for the target '" + platform.target + "'");
}

} // namespace mw
