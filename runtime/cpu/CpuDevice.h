// Devices that are threads of this process.
#pragma once

#include "runtime/Device.h"

namespace mw {

extern const DeviceKind kCpuDevices;

} // namespace mw
