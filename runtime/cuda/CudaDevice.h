// Devices that are NVIDIA GPUs. Its source is in toolkit/, or for a build without one in absent/.
#pragma once

#include "runtime/Device.h"

namespace mw::cuda {

extern const DeviceKind kCudaDevices;

/// 90 for sm_90. Nothing if there is no driver or no GPU. Throws a RunError if the driver is
/// there but cannot be used.
std::optional<int> firstGpuCapability();

} // namespace mw::cuda
