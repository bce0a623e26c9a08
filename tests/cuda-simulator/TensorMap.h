// What the simulator keeps in a CUtensorMap, whose real layout is NVIDIA's own.
#pragma once

#include <array>
#include <cstdint>

namespace simulator {

struct TensorMap {
  static constexpr uint32_t kMark = 0x50414D54;

  uint64_t address;
  /// CUTLASS clears a bit of this word, to get round a fault of some drivers.
  uint64_t unused;
  /// In bytes, from the second dimension on. The first is contiguous.
  std::array<uint64_t, 4> strides;
  std::array<uint32_t, 5> sizes, box;
  /// A swizzle of 16 bytes is none.
  uint32_t mark, rank, elementBytes, swizzleBytes;
};

} // namespace simulator
