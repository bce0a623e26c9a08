// The communicator for devices that are threads of one process.
#pragma once

#include "runtime/Communicator.h"
#include "runtime/Executable.h"
#include "runtime/Signal.h"

#include <memory>

namespace mw {

/// `progressThreads` move data while the devices compute; a device that waits helps them.
std::unique_ptr<Communicator> makeInProcessCommunicator(const Mesh &mesh,
                                                        std::span<const Transfer> transfers,
                                                        int progressThreads, Waiting waiting);

} // namespace mw
