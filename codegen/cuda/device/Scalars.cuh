// The float types, and the scalar ops that C++ lacks or would let trap.
#pragma once

#include "Ptx.cuh"

namespace mw {

using f32 = float;
using f64 = double;

template <typename To, typename From>
__device__ To bitcast(From value) {
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}

/// An inexact result gets an odd last bit, so that rounding it again is like rounding `x` once.
__device__ inline f32 roundToOdd(f64 x) {
  f32 nearest = f32(x);
  return bitcast<f32>((bitcast<u32>(nearest) - (fabs(f64(nearest)) > fabs(x))) | (nearest != x));
}

/// Holds 16 bits. All arithmetic on it is in f32.
template <bool IsBF16>
struct Half {
  static constexpr bool kIsBF16 = IsBF16;
  u16 raw;

  Half() = default;
  __device__ explicit Half(f32 value) : raw(IsBF16 ? roundToBF16(value) : roundToF16(value)) {}
  template <typename T>
  __device__ explicit Half(T value) : Half(roundToOdd(f64(value))) {}
  __device__ operator f32() const { return IsBF16 ? bitcast<f32>(u32(raw) << 16) : widenF16(raw); }
};

using f16 = Half<false>;
using bf16 = Half<true>;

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
