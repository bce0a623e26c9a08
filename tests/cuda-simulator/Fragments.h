// Which elements of mma.m16n8k16's matrices each lane holds, from the PTX manual.
#pragma once

namespace simulator {

struct Element {
  int row, column;
};

/// 16 x 16, with 8 values in each lane.
constexpr Element elementOfA(int lane, int value) {
  return {lane / 4 + value / 2 % 2 * 8, lane % 4 * 2 + value % 2 + value / 4 * 8};
}
/// 16 x 8, with 4.
constexpr Element elementOfB(int lane, int value) {
  return {lane % 4 * 2 + value % 2 + value / 2 * 8, lane / 4};
}
constexpr Element elementOfC(int lane, int value) {
  return {lane / 4 + value / 2 * 8, lane % 4 * 2 + value % 2};
}

/// One of ldmatrix's 8 x 8 matrices, with 2.
constexpr Element elementOfLoad(int lane, int value, bool transposed) {
  Element plain{lane / 4, lane % 4 * 2 + value};
  return transposed ? Element{plain.column, plain.row} : plain;
}

} // namespace simulator
