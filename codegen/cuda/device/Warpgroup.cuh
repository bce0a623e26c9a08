// Matrix products of a warpgroup, and the tiles in shared memory that they read.
//
// A warpgroup computes 64 lines of a product, and each of its warps has 16 as a `WarpMatrix`.
#pragma once

#include "HopperPtx.cuh"
#include "TensorCores.cuh"

namespace mw {

constexpr i32 kWarpgroupSize = 4 * kWarpSize, kWarpgroupLines = 64;

/// The compiler is told that all lanes agree, so that it keeps descriptors in uniform registers.
__device__ inline i32 warpgroupInBlock() { return shuffleWord(threadIdx.x / kWarpgroupSize, 0); }
__device__ inline i32 warpInWarpgroup() { return warpInBlock() % 4; }

/// A *panel* is 64 columns of a tile, so each of its lines is one row of the 128-byte swizzle.
constexpr i32 kPanelColumns = 64, kPanelLineBytes = 128;

__host__ __device__ constexpr i32 wholePanels(i32 columns) {
  return ceilDivide(columns, kPanelColumns) * kPanelColumns;
}

/// An operand of wgmma. Its lines, which are the rows of a left operand or the columns of a right
/// one, are those of a tile, or if it is `Transposed`, that tile's columns.
template <typename T, i32 PanelBytes, bool Transposed>
struct SharedOperand {
  using Element = T;
  static constexpr bool kTransposed = Transposed;
  u32 address;

  __device__ static i32 offsetOf(i32 line, i32 term) {
    const i32 row = Transposed ? term : line, column = Transposed ? line : term;
    return column / kPanelColumns * PanelBytes + row * kPanelLineBytes + column % kPanelColumns * 2;
  }
  __device__ SharedOperand from(u32 line) const { return {address + offsetOf(line, 0)}; }

  /// In units of 16 bytes: the start, the step to the next panel, and the step to the next eight
  /// rows.
  __device__ u64 descriptor(i32 line, i32 term) const {
    constexpr u64 kSwizzleOf128 = u64(1) << 62, kEightRows = 8 * kPanelLineBytes / 16;
    const u32 low = address / 16 + (offsetOf(line, term) / 16 + (PanelBytes / 16 << 16));
    return kSwizzleOf128 | kEightRows << 32 | low;
  }
};

template <typename T, i32 Lines, i32 Columns>
struct alignas(1024) SwizzledTile {
  static constexpr i32 kPanels = wholePanels(Columns) / kPanelColumns;
  static constexpr i32 kPanelBytes = Lines * kPanelLineBytes;

  /// The chunks of 16 bytes within a line are permuted by the line's last three bits.
  __device__ T *at(u32 line, u32 column) {
    return &panels[column / kPanelColumns][line][column % kPanelColumns ^ line % 8 * 8];
  }
  template <bool Transposed = false>
  __device__ SharedOperand<T, kPanelBytes, Transposed> operand() const {
    return {sharedAddress(this)};
  }
  __device__ auto transposed() const { return operand<true>(); }

  T panels[kPanels][Lines][kPanelColumns];
};

template <i32 Columns>
__device__ void pin(WarpMatrix<16, Columns> &matrix) {
  matrix.forEach([](i32, i32, f32 &sum) { pin(sum); });
}
template <typename T, i32 Columns>
__device__ void pin(RoundedMatrix<T, 16, Columns> &matrix) {
  unrolled<Columns / 4>([&](i32 index) { pin(matrix.pairs[index % 2][index / 2]); });
}

/// One step of 16 terms, for the columns from `First` on, in instructions that are as wide as can
/// be.
template <bool Adds, bool TransposesLeft, i32 First = 0, i32 Columns, typename Left, typename Right>
__device__ void multiplyColumns(WarpMatrix<16, Columns> &sums, const Left &left, Right right,
                                i32 term) {
  constexpr i32 kWidth = Columns - First < 128 ? Columns - First : 128;
  auto sum = [&](i32 n) -> f32 & { return sums.at(n / 2 % 2, First / 4 + n / 4 * 2 + n % 2); };
  multiplyAsync<Right::Element::kIsBF16, kWidth, Adds, TransposesLeft, Right::kTransposed>(
      sum, left, right.descriptor(First, term));
  if constexpr (First + kWidth < Columns)
    multiplyColumns<Adds, TransposesLeft, First + kWidth>(sums, left, right, term);
}

/// Starts a product of two operands in shared memory, as one group. The sums are ready after
/// `finishProducts`.
template <i32 Terms, bool Adds, i32 Columns, typename Left, typename Right>
__device__ void startProduct(WarpMatrix<16, Columns> &sums, Left left, Right right) {
  pin(sums);
  fenceProducts();
  multiplyColumns<Adds, Left::kTransposed>(sums, left.descriptor(0, 0), right, 0);
#pragma unroll
  for (i32 term = 16; term < Terms; term += 16)
    multiplyColumns<true, Left::kTransposed>(sums, left.descriptor(0, term), right, term);
  commitProducts();
}

/// Starts to add a product whose left operand is in registers, as one group.
template <i32 Columns, typename T, i32 Terms, typename Right>
__device__ void startAddingProduct(WarpMatrix<16, Columns> &sums, RoundedMatrix<T, 16, Terms> &left,
                                   Right right) {
  pin(sums);
  pin(left);
  fenceProducts();
  unrolled<Terms / 16>([&](i32 step) {
    u32 fragment[4];
    left.template load<false>(fragment, 0, 16 * step);
    multiplyColumns<true, false>(sums, fragment, right, 16 * step);
  });
  commitProducts();
}

/// Waits for all groups but the latest `Pending`. `results` are the sums of those that it waits
/// for.
template <i32 Pending, typename... Results>
__device__ void finishProducts(Results &...results) {
  waitForProducts<Pending>();
  (pin(results), ...);
}

} // namespace mw
