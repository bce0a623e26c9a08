// The GPU that code is generated for.
#pragma once

#include "codegen/cuda/TilingTable.h"

#include <cstdint>
#include <string>
#include <string_view>

namespace mw::cuda {

struct GpuSubtarget {
  /// "sm_90".
  std::string name;
  /// The most that one block may ask for.
  int64_t sharedMemoryBytes;
  /// The first table that serves an attention is used. The last serves all.
  std::vector<TilingTable> tilings;
  /// Whether matmuls of f32 may round their operands to TF32.
  bool allowsTf32 = false;

  /// Whether it has wgmma and TMA as sm_90a defines them.
  bool isHopper() const { return name == "sm_90"; }

  /// An empty name or "native" is this machine's first GPU, or sm_80 if it has none. Throws an
  /// InputError.
  static GpuSubtarget named(std::string_view name);
};

} // namespace mw::cuda
