// Compares the simulator's fragment layouts with CuTe's, on the host. Prints how many differ.

#include "Fragments.h"

#include <cute/tensor.hpp>

#include <cstdio>

using namespace simulator;

/// `layout` takes a lane and a value to an element's number, as `numberOf` must.
template <typename Layout, typename NumberOf>
static int countDifferences(Layout layout, NumberOf numberOf) {
  int differences = 0;
  for (int lane = 0; lane < 32; ++lane)
    for (int value = 0; value < cute::size<1>(layout); ++value)
      differences += layout(lane, value) != numberOf(lane, value);
  return differences;
}

/// CuTe numbers A as (m, k), B as (n, k) and C as (m, n), with the first index running fastest.
template <typename Instruction>
static int compareMma() {
  using Traits = cute::MMA_Traits<Instruction>;
  auto a = [](int lane, int value) {
    return elementOfA(lane, value).row + 16 * elementOfA(lane, value).column;
  };
  auto b = [](int lane, int value) {
    return elementOfB(lane, value).column + 8 * elementOfB(lane, value).row;
  };
  auto c = [](int lane, int value) {
    return elementOfC(lane, value).row + 16 * elementOfC(lane, value).column;
  };
  return countDifferences(typename Traits::ALayout(), a) +
         countDifferences(typename Traits::BLayout(), b) +
         countDifferences(typename Traits::CLayout(), c);
}

/// Elements are numbered through the 32 rows whose addresses the lanes give.
template <typename Instruction>
static int compareLoad(bool transposed) {
  auto layout = cute::upcast<16>(typename cute::Copy_Traits<Instruction>::DstLayout());
  return countDifferences(layout, [&](int lane, int value) {
    MatrixElement element = elementOfLoad(lane, value % 2, transposed);
    return (value / 2 * 8 + element.row) * 8 + element.column;
  });
}

int main() {
  std::printf("%d\n", compareMma<cute::SM80_16x8x16_F32BF16BF16F32_TN>() +
                          compareMma<cute::SM80_16x8x16_F32F16F16F32_TN>() +
                          compareLoad<cute::SM75_U32x4_LDSM_N>(false) +
                          compareLoad<cute::SM75_U16x8_LDSM_T>(true));
}
