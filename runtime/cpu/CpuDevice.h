// Devices that are threads of this process.
#pragma once

#include "runtime/Device.h"

namespace mw {

/// Throws a RunError if the system refuses.
Devices makeCpuDevices(const DeviceSetting &setting);

} // namespace mw
