// All that kernels ask of the hardware beyond C++. No other header has PTX in it, so a simulator
// stands in for this one alone.
#pragma once

#include "Integers.cuh"

namespace mw {

/// The block's dynamic shared memory, aligned to 128 bytes.
__device__ inline char *sharedMemory() {
  extern __shared__ __align__(128) char memory[];
  return memory;
}

/// `T` is aligned to its size, or to 16 bytes if it is larger, and so must `address` be.
template <typename T>
__device__ T loadAligned(const void *address) {
  return *static_cast<const T *>(address);
}
template <typename T>
__device__ void storeAligned(void *address, const T &value) {
  *static_cast<T *>(address) = value;
}

__device__ inline u16 roundToF16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ inline float widenF16(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline u16 roundToBF16(float value) {
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

/// Good to two units in the last place, and 0 where the result would be subnormal.
__device__ inline float quickExp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// All 32 threads of a warp make each of the following calls together.

__device__ inline u32 shuffleWord(u32 word, i32 fromLane) {
  return __shfl_sync(~0U, word, fromLane);
}
__device__ inline u32 ballot(bool vote) { return __ballot_sync(~0U, vote); }

/// Loads four 8 x 8 matrices of 16-bit elements from shared memory. Lane 8 m + r gives row r of
/// matrix m, and lane 4 r + c gets columns 2 c and 2 c + 1 of row r of each, or of its transpose.
template <bool Transposed>
__device__ void loadMatrices(u32 (&to)[4], const void *row) {
  u32 address = __cvta_generic_to_shared(row);
  if constexpr (Transposed)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
}

/// Adds the product of a 16 x 16 matrix and a 16 x 8 one to `c`, on the tensor cores.
template <bool IsBF16>
__device__ void multiplyAdd(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (IsBF16)
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  else
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// These two are a single thread's.

/// Starts to copy 16 aligned bytes to shared memory, or unless they are `real`, to put zeros there.
__device__ inline void copyAsync(void *to, const void *from, bool real) {
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(u32(__cvta_generic_to_shared(to))),
      "l"(__cvta_generic_to_global(from)), "r"(real ? 16 : 0)
      : "memory");
}

__device__ inline void waitForCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

} // namespace mw
