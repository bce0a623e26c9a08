// A simulated link, with which overlap can be measured on one machine.
#pragma once

#include "runtime/network/Network.h"

#include <memory>

namespace mw {

/// `network`, but each process's messages take turns on a link of this rate before they set off.
std::unique_ptr<Network> slowDown(std::unique_ptr<Network> network, double bytesPerSecond);

} // namespace mw
