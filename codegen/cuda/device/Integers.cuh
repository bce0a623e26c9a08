// The integer types, by the names that the IR has for them.
#pragma once

namespace mw {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

constexpr i32 kWarpSize = 32;

__host__ __device__ constexpr i32 ceilDivide(i32 size, i32 divisor) {
  return (size - 1) / divisor + 1;
}

} // namespace mw
