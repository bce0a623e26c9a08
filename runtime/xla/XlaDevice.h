// JAX's devices, for the commands that run a program. Their tiles are in the host's memory, which
// they share with a worker, and are copied to and from the real devices in each run.
#pragma once

#include "runtime/Device.h"

namespace mw::xla {

extern const DeviceKind kXlaDevices;

} // namespace mw::xla
