// A mask's ops on bounds, by which a whole tile is judged at once. Each has the name of its op.
#pragma once

#include "Scalars.cuh"

namespace mw {

/// Inclusive. An i1 is 0 or 1, and other integers are signed. By default it is empty.
struct Interval {
  i64 low = ~0ULL >> 1, high = -i64(~0ULL >> 1) - 1;

  __device__ void include(i64 value) {
    low = minimum(low, value);
    high = maximum(high, value);
  }
};

namespace interval {

template <i32 Bits>
__device__ Interval any() {
  constexpr i64 kLargest = (1ULL << (Bits - 1)) - 1;
  return Bits == 1 ? Interval{0, 1} : Interval{-kLargest - 1, kLargest};
}

template <i32 Bits>
__device__ Interval trunci(Interval x) {
  return x.low >= any<Bits>().low && x.high <= any<Bits>().high ? x : any<Bits>();
}
template <i32 Bits>
__device__ Interval extsi(Interval x) {
  return x;
}
template <i32 Bits>
__device__ Interval extui(Interval x) {
  return x.low >= 0 ? x : any<Bits>();
}

/// Whether no sum or difference of two such overflows an i64.
__device__ inline bool isModest(Interval x) { return x.low > -(1LL << 62) && x.high < 1LL << 62; }

template <i32 Bits>
__device__ Interval addi(Interval x, Interval y) {
  return isModest(x) && isModest(y) ? trunci<Bits>({x.low + y.low, x.high + y.high}) : any<Bits>();
}
template <i32 Bits>
__device__ Interval subi(Interval x, Interval y) {
  return isModest(y) ? addi<Bits>(x, {-y.high, -y.low}) : any<Bits>();
}

__device__ inline Interval minsi(Interval x, Interval y) {
  return {minimum(x.low, y.low), minimum(x.high, y.high)};
}
__device__ inline Interval maxsi(Interval x, Interval y) {
  return {maximum(x.low, y.low), maximum(x.high, y.high)};
}

__device__ inline Interval select(Interval condition, Interval x, Interval y) {
  Interval hull{minimum(x.low, y.low), maximum(x.high, y.high)};
  return condition.low == 1 ? x : condition.high == 0 ? y : hull;
}

__device__ inline Interval negation(Interval x) { return {1 - x.high, 1 - x.low}; }
__device__ inline Interval eq(Interval x, Interval y) {
  return {x.low == y.high && x.high == y.low, x.low <= y.high && y.low <= x.high};
}
__device__ inline Interval ne(Interval x, Interval y) { return negation(eq(x, y)); }
__device__ inline Interval slt(Interval x, Interval y) { return {x.high < y.low, x.low < y.high}; }
__device__ inline Interval sgt(Interval x, Interval y) { return slt(y, x); }
__device__ inline Interval sle(Interval x, Interval y) { return negation(slt(y, x)); }
__device__ inline Interval sge(Interval x, Interval y) { return negation(slt(x, y)); }
__device__ inline Interval ult(Interval x, Interval y) {
  return x.low >= 0 && y.low >= 0 ? slt(x, y) : any<1>();
}
__device__ inline Interval ugt(Interval x, Interval y) { return ult(y, x); }
__device__ inline Interval ule(Interval x, Interval y) { return negation(ult(y, x)); }
__device__ inline Interval uge(Interval x, Interval y) { return negation(ult(x, y)); }

// These three are for i1.
__device__ inline Interval andi(Interval x, Interval y) { return minsi(x, y); }
__device__ inline Interval ori(Interval x, Interval y) { return maxsi(x, y); }
__device__ inline Interval xori(Interval x, Interval y) { return ne(x, y); }

} // namespace interval

} // namespace mw
