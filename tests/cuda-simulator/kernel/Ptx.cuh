// Stands in for codegen/cuda/device/Ptx.cuh, and for what NVRTC itself declares.
#pragma once

#include "Thread.h"

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define threadIdx (simulator::place().thread)
#define blockIdx (simulator::place().block)
#define blockDim (simulator::place().blockSize)
#define __syncthreads simulator::meetBlock
#define memcpy __builtin_memcpy
#define isnan __builtin_isnan
#define isinf __builtin_isinf
#define isfinite __builtin_isfinite
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll
#define __popcll __builtin_popcountll

#include "Integers.cuh"

namespace mw {

#define MW_MATH(name)                                                                              \
  template <typename T, typename... More>                                                          \
  T name(T x, More... more) {                                                                      \
    if constexpr (sizeof(T) == 4)                                                                  \
      return __builtin_##name##f(x, more...);                                                      \
    else                                                                                           \
      return __builtin_##name(x, more...);                                                         \
  }
// clang-format off
MW_MATH(acos) MW_MATH(acosh) MW_MATH(asin) MW_MATH(asinh) MW_MATH(atan) MW_MATH(atan2)
MW_MATH(atanh) MW_MATH(cbrt) MW_MATH(ceil) MW_MATH(copysign) MW_MATH(cos) MW_MATH(cosh)
MW_MATH(erf) MW_MATH(erfc) MW_MATH(exp) MW_MATH(exp2) MW_MATH(expm1) MW_MATH(fabs) MW_MATH(floor)
MW_MATH(fma) MW_MATH(fmax) MW_MATH(fmin) MW_MATH(fmod) MW_MATH(log) MW_MATH(log10) MW_MATH(log1p)
MW_MATH(log2) MW_MATH(pow) MW_MATH(rint) MW_MATH(round) MW_MATH(sin) MW_MATH(sinh) MW_MATH(sqrt)
MW_MATH(tan) MW_MATH(tanh) MW_MATH(trunc)
    // clang-format on

    template <typename T>
    T rsqrt(T x) {
  return 1 / sqrt(x);
}
inline int __clzll(u64 x) { return x == 0 ? 64 : __builtin_clzll(x); }
/// There is no overload for floats, since their atomic sums are not deterministic.
inline void atomicAdd(u64 *total, u64 term) { *total += term; }

inline void atomicOr(u32 *word, u32 bits) { *word |= bits; }

inline u32 opaque(u32 value) { return value; }
inline char *sharedMemory() { return simulator::place().sharedMemory; }

template <typename T>
T *requireAligned(const void *address) {
  if (reinterpret_cast<u64>(address) % (sizeof(T) < 16 ? sizeof(T) : 16) != 0)
    simulator::fault("a misaligned load or store");
  return static_cast<T *>(const_cast<void *>(address));
}
template <typename T>
T loadAligned(const void *address) {
  T value;
  memcpy(&value, requireAligned<T>(address), sizeof(T));
  return value;
}
template <typename T>
void storeAligned(void *address, const T &value) {
  memcpy(requireAligned<T>(address), &value, sizeof(T));
}

inline u16 roundToF16(float value) { return simulator::narrow(value, false); }
inline u16 roundToBF16(float value) { return simulator::narrow(value, true); }
template <bool IsBF16>
u32 roundPair(float low, float high) {
  return simulator::narrow(low, IsBF16) | u32(simulator::narrow(high, IsBF16)) << 16;
}
inline float roundedProduct(float a, float b) { return a * b; }
inline float widenF16(u16 bits) { return simulator::widen(bits, false); }
inline float quickExp2(float x) { return x < -126 ? 0 : exp2(x); }

inline u32 shuffleWord(u32 word, i32 fromLane) { return simulator::shuffle(word, fromLane); }
inline u32 shuffleWordXor(u32 word, i32 laneMask) {
  return simulator::shuffle(word, threadIdx.x ^ laneMask);
}
using simulator::ballot;
using simulator::commitCopies;
using simulator::syncWarp;

/// Reads the last of the bytes here, where a sanitizer sees it.
inline void touch(const void *address, i32 bytes = 16) {
  (void)static_cast<const volatile char *>(address)[bytes - 1];
}

inline void copyAsync(void *to, i32 bytesFurther, const void *from, bool real) {
  if (real)
    touch(from);
  simulator::copyAsync(static_cast<char *>(to) + bytesFurther, from, 16, real);
}
/// As the source in executables of earlier releases calls it.
inline void copyAsync(void *to, const void *from, bool real) { copyAsync(to, 0, from, real); }

inline void copyWordAsync(void *to, const void *from) {
  touch(from, 4);
  simulator::copyAsync(to, from, 4, true);
}

template <i32 Pending>
void waitForGroups() {
  simulator::waitForGroups(Pending);
}
inline void waitForCopies() {
  commitCopies();
  waitForGroups<0>();
}

inline u32 fetchAndIncrement(u32 *counter) {
  const u32 before = (*counter)++;
  simulator::yieldToBlocks(/*hasProgressed=*/true);
  return before;
}
inline u32 loadAcquire(const u32 *word) { return *static_cast<const volatile u32 *>(word); }
inline void storeRelease(u32 *word, u32 value) {
  *word = value;
  simulator::yieldToBlocks(/*hasProgressed=*/true);
}
inline void backOff() { simulator::yieldToBlocks(/*hasProgressed=*/false); }

template <bool Transposed>
void loadMatrices(u32 (&to)[4], const void *row, i32 bytesFurther = 0) {
  simulator::loadMatrices(to, static_cast<const char *>(row) + bytesFurther, Transposed);
}

template <bool IsBF16>
void multiplyAdd(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  const u32 b[] = {b0, b1};
  simulator::multiplyAdd(c, a, b, IsBF16);
}

} // namespace mw

namespace simulator {

template <auto Kernel, typename Signature = decltype(Kernel)>
struct EntryOf;

template <auto Kernel, typename... Parameters>
struct EntryOf<Kernel, void (*)(Parameters...)> {
  template <typename, int... Indices>
  struct Call {
    static void run(void **arguments) { Kernel(*static_cast<Parameters *>(arguments[Indices])...); }
  };
  static constexpr unsigned long kSizes[] = {sizeof(Parameters)...};
  static constexpr bool kArePointers[] = {__is_pointer(Parameters)...};
  static constexpr KernelEntry kEntry{sizeof...(Parameters), kSizes, kArePointers,
                                      __make_integer_seq<Call, int, sizeof...(Parameters)>::run};
};

} // namespace simulator
