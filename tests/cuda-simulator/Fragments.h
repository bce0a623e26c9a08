// Which elements of mma.m16n8k16's matrices each lane holds, from the PTX manual.
#pragma once

namespace simulator {

struct MatrixElement {
  int row, column;
};

/// 16 x 16, with 8 values in each lane.
constexpr MatrixElement elementOfA(int lane, int value) {
  return {lane / 4 + value / 2 % 2 * 8, lane % 4 * 2 + value % 2 + value / 4 * 8};
}
/// 16 x 8, with 4.
constexpr MatrixElement elementOfB(int lane, int value) {
  return {lane % 4 * 2 + value % 2 + value / 2 * 8, lane / 4};
}
constexpr MatrixElement elementOfC(int lane, int value) {
  return {lane / 4 + value / 2 * 8, lane % 4 * 2 + value % 2};
}

/// One of ldmatrix's 8 x 8 matrices, with 2.
constexpr MatrixElement elementOfLoad(int lane, int value, bool transposed) {
  MatrixElement plain{lane / 4, lane % 4 * 2 + value};
  return transposed ? MatrixElement{plain.column, plain.row} : plain;
}

} // namespace simulator
