// The attention kernels of JAX's that can take the tiles which a mask leaves whole. The module has
// plain StableHLO for those tiles, in functions that are marked, and
// python/meshwright/_xla/kernels.py replaces their bodies.
#pragma once

#include "ir/Ops.h"

namespace mw::xla {

/// Such a kernel takes queries and keys in multiples of this.
constexpr int64_t kFusedTileMultiple = 128;

struct KernelChoice {
  /// Empty if none can be used, and then `obstacle` says why.
  StringRef name, obstacle;
};

/// `kernel` is an attention kernel or its gradient.
KernelChoice chooseKernel(Operation *kernel, StringRef platform);

/// A note on each attention of a device's program.
std::vector<std::string> describeKernels(func::FuncOp program, StringRef platform);

} // namespace mw::xla
