// Totals, and how threads combine theirs. The order depends on nothing but the shapes.
#pragma once

#include "Packs.cuh"

namespace mw {

template <typename T>
__device__ T shuffle(T value, i32 fromLane) {
  auto words = bitcast<Pack<u32, sizeof(T) / 4>>(value);
  for (u32 &word : words.elements)
    word = shuffleWord(word, fromLane);
  return bitcast<T>(words);
}

enum Reduction { Sum, Max, Min };

/// It is made from the reduction's identity.
template <Reduction Kind, typename T>
struct Total {
  T value;

  __device__ Total &add(T term) {
    value = Kind == Sum   ? T(value + term)
            : Kind == Max ? maximum(value, term)
                          : minimum(value, term);
    return *this;
  }

  template <typename Element, i32 Count>
  __device__ void addProducts(const Pack<Element, Count> &x, const Pack<Element, Count> &y) {
#pragma unroll
    for (i32 index = 0; index < Count; ++index)
      value = fma(T(x[index]), T(y[index]), value);
  }

  /// The block's threads are teams of `Members`, whose numbers are `Stride` apart. The first of
  /// each gets its team's total; within one warp, all do. Larger teams need 8 bytes of shared
  /// memory for each thread.
  template <i32 Members, i32 Stride = 1>
  __device__ T gather() {
    constexpr i32 kSpan = Members * Stride, kBetweenWarps = Stride < kWarpSize ? kWarpSize : Stride;
    for (i32 distance = Stride; distance < kSpan && distance < kWarpSize; distance *= 2)
      add(shuffle(value, laneInWarp() ^ distance));
    if constexpr (kSpan > kBetweenWarps) {
      T *own = reinterpret_cast<T *>(sharedMemory()) + threadIdx.x;
      *own = value;
      __syncthreads();
      if (threadIdx.x / Stride % Members == 0)
        for (i32 distance = kBetweenWarps; distance < kSpan; distance += kBetweenWarps)
          add(own[distance]);
      __syncthreads();
    }
    return value;
  }

  /// Gives each lane the total of `earlier` and of the lanes up to itself, and `earlier` all of
  /// them.
  __device__ T accumulate(Total &earlier) {
    for (i32 distance = 1; distance < kWarpSize; distance *= 2)
      if (T before = shuffle(value, (laneInWarp() - distance) & (kWarpSize - 1));
          laneInWarp() >= distance)
        add(before);
    add(earlier.value);
    earlier.value = shuffle(value, kWarpSize - 1);
    return value;
  }
};

} // namespace mw
