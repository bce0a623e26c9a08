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

} // namespace mw
