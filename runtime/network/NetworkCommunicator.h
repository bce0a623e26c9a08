// The communicator for devices in several processes.
#pragma once

#include "runtime/Communicator.h"
#include "runtime/Executable.h"
#include "runtime/network/Processes.h"

namespace mw {

/// Serves this process's devices, and has a thread that moves data while they compute. Its
/// arguments must outlive it. Throws a RunError.
std::unique_ptr<Communicator> makeNetworkCommunicator(const Processes &processes, const Mesh &mesh,
                                                      std::span<const Transfer> transfers);

} // namespace mw
