// The hand-written CUDA under device/, which printed kernels include.
#pragma once

#include <span>

namespace mw::cuda {

struct DeviceHeader {
  const char *name, *text;
};

/// To hand to NVRTC with a printed source.
std::span<const DeviceHeader> deviceHeaders();

} // namespace mw::cuda
