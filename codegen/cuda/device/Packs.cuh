// Neighbouring elements that a thread loads or stores at once, and where a thread is.
#pragma once

#include "Scalars.cuh"

namespace mw {

/// Kernels are launched on a line of blocks.
__device__ inline u64 threadInGrid() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline i32 laneInWarp() { return threadIdx.x % kWarpSize; }

template <typename T, i32 Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Pack {
  T elements[Count];

  __device__ T &operator[](i32 index) { return elements[index]; }
  __device__ T operator[](i32 index) const { return elements[index]; }
};

template <i32 Count, typename T>
__device__ Pack<T, Count> loadPack(const T *first) {
  return loadAligned<Pack<T, Count>>(first);
}

/// Whether any of eight aligned 16-bit floats is not finite.
template <typename T>
__device__ bool hasGarbage(const T *first) {
  // Adding one to an exponent of all ones carries into the sign's place.
  constexpr u32 kExponents = T::kIsBF16 ? 0x7F807F80 : 0x7C007C00,
                kOnes = T::kIsBF16 ? 0x00800080 : 0x04000400, kSigns = 0x80008000;
  u32 carries = 0;
  for (u32 word : loadAligned<Pack<u32, 4>>(first).elements)
    carries |= (word & kExponents) + kOnes;
  return (carries & kSigns) != 0;
}

} // namespace mw
