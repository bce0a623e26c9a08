// The element types, and the scalar ops that C++ lacks or would let trap.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace mw {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u64 = unsigned long long;
using f16 = __half;
using bf16 = __nv_bfloat16;
using f32 = float;
using f64 = double;

/// Kernels are launched on a line of blocks, of any size.
__device__ inline i64 threadIndex() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

template <typename To, typename From>
__device__ To bitcast(From value) {
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}

__device__ inline f32 infinity() { return bitcast<f32>(0x7F800000); }
__device__ inline f32 notANumber() { return bitcast<f32>(0x7FC00000); }

/// Both give NaN if either side is.
template <typename T>
__device__ T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
template <typename T>
__device__ T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

template <typename T>
__device__ bool unordered(T a, T b) {
  return a != a || b != b;
}

/// Integer arithmetic is done on these, so that it wraps around.
__device__ inline u64 bits(bool value) { return value; }
template <typename T>
__device__ u64 bits(T value) {
  return u64(value) & ~u64(0) >> (64 - 8 * sizeof(T));
}

// Padding may hold anything, so a division by zero, or one that overflows, gives some value.

__device__ inline u64 quotient(u64 a, u64 b) { return b == 0 ? 0 : a / b; }
__device__ inline u64 modulus(u64 a, u64 b) { return b == 0 ? 0 : a % b; }
__device__ inline i64 quotient(i64 a, i64 b) { return b == -1 ? i64(-u64(a)) : b == 0 ? 0 : a / b; }
__device__ inline i64 modulus(i64 a, i64 b) { return b == -1 || b == 0 ? 0 : a % b; }

template <typename T>
__device__ T floorQuotient(T a, T b) {
  return quotient(a, b) - (modulus(a, b) != 0 && (a < T(0)) != (b < T(0)));
}
template <typename T>
__device__ T ceilQuotient(T a, T b) {
  return quotient(a, b) + (modulus(a, b) != 0 && (a < T(0)) == (b < T(0)));
}

__device__ inline u64 power(i64 base, i64 exponent) {
  u64 result = exponent >= 0 || base == 1 || base == -1, square = base;
  for (u64 rest = exponent; rest != 0; rest >>= 1, square *= square)
    if (rest & 1)
      result *= square;
  return result;
}

} // namespace mw
