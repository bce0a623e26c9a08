// Holds the text of the headers under device/, which the build embeds.
#include "codegen/cuda/DeviceHeaders.h"

namespace mw::cuda {

constexpr DeviceHeader kHeaders[] = {
#include "codegen/cuda/DeviceHeaders.inc"
};

std::span<const DeviceHeader> deviceHeaders() { return kHeaders; }

} // namespace mw::cuda
