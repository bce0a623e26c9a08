// All that portable kernels ask of the hardware beyond C++. None of their other headers has PTX in
// it, so a simulator stands in for this one alone.
#pragma once

#include "Integers.cuh"

namespace mw {

/// The same value, of which the optimiser knows nothing. What is computed from it in a loop stays
/// there, and so takes no registers in the iterations that do not need it.
__device__ inline u32 opaque(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// The block's dynamic shared memory, aligned to 128 bytes.
__device__ inline char *sharedMemory() {
  extern __shared__ __align__(128) char memory[];
  return memory;
}

/// The assembler folds a constant that is added here, in 32 bits, into the instruction that uses
/// the address. One that was added to the pointer costs an instruction of its own.
__device__ inline u32 sharedAddress(const void *pointer, i32 bytes = 0) {
  return u32(__cvta_generic_to_shared(pointer)) + bytes;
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

/// Two floats as the halves of a word, each rounded to 16 bits.
template <bool IsBF16>
__device__ u32 roundPair(float low, float high) {
  u32 bits;
  if constexpr (IsBF16)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  else
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

/// A product that is never fused with a later addition.
__device__ inline float roundedProduct(float a, float b) { return __fmul_rn(a, b); }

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
__device__ inline u32 shuffleWordXor(u32 word, i32 laneMask) {
  return __shfl_xor_sync(~0U, word, laneMask);
}
__device__ inline u32 ballot(bool vote) { return __ballot_sync(~0U, vote); }
__device__ inline void syncWarp() { __syncwarp(); }

/// Loads four 8 x 8 matrices of 16-bit elements from shared memory. Lane 8 m + r gives row r of
/// matrix m, and lane 4 r + c gets columns 2 c and 2 c + 1 of row r of each, or of its transpose.
template <bool Transposed>
__device__ void loadMatrices(u32 (&to)[4], const void *row, i32 bytesFurther) {
  const u32 address = sharedAddress(row, bytesFurther);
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

// A single thread makes each of the remaining calls.

/// Starts to copy 16 aligned bytes to shared memory, or unless they are `real`, to put zeros there.
__device__ inline void copyAsync(void *to, i32 bytesFurther, const void *from, bool real) {
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedAddress(to, bytesFurther)),
      "l"(__cvta_generic_to_global(from)), "r"(real ? 16 : 0)
      : "memory");
}

/// Starts to copy 4 aligned bytes to shared memory.
__device__ inline void copyWordAsync(void *to, const void *from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(sharedAddress(to)),
               "l"(__cvta_generic_to_global(from))
               : "memory");
}

/// Makes a group of the copies that were started since the last group. It may be empty.
__device__ inline void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all groups but the latest `Pending`.
template <i32 Pending>
__device__ void waitForGroups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

__device__ inline void waitForCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Words in global memory, through which the blocks of a launch synchronise.

__device__ inline u32 fetchAndIncrement(u32 *counter) { return atomicAdd(counter, 1U); }

__device__ inline u32 loadAcquire(const u32 *word) {
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
               : "=r"(value)
               : "l"(__cvta_generic_to_global(word))
               : "memory");
  return value;
}

__device__ inline void storeRelease(u32 *word, u32 value) {
  asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(__cvta_generic_to_global(word)),
               "r"(value)
               : "memory");
}

/// Pauses a thread that polls such a word.
__device__ inline void backOff() { __nanosleep(20); }

} // namespace mw
