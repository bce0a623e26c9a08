// A simulated link, with which overlap can be measured on one machine.
#pragma once

#include "runtime/network/Network.h"

#include <memory>

namespace mw {

/// Wraps `network`, and delays each process's messages as if they queued for a link of this rate.
std::unique_ptr<Network> slowDown(std::unique_ptr<Network> network, double bytesPerSecond);

} // namespace mw
