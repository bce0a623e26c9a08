// The running totals of a map kernel that reduces.
#pragma once

#include "Scalars.cuh"

namespace mw {

template <typename T>
struct Sum {
  T value = 0;
  __device__ void add(T term) { value += term; }
};

template <typename T, bool IsMax>
struct Extreme {
  T value = 0;
  bool empty = true;
  __device__ void add(T term) {
    value = empty ? term : IsMax ? maximum(value, term) : minimum(value, term);
    empty = false;
  }
};

template <typename T>
using Max = Extreme<T, true>;
template <typename T>
using Min = Extreme<T, false>;

} // namespace mw
