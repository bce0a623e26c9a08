// Matrices in the registers of one warp, and their products on the tensor cores.
#pragma once

#include "Packs.cuh"

namespace mw {

__device__ inline i32 warpInBlock() { return threadIdx.x / kWarpSize; }

/// Calls `visit(index)` in a loop that is unrolled, so that the index may choose a register.
template <i32 Count, typename Visit>
__device__ void unrolled(Visit visit) {
#pragma unroll
  for (i32 index = 0; index < Count; ++index)
    visit(index);
}

/// Combines the values of the four threads of a quad, and gives each the result.
template <typename Combine>
__device__ f32 acrossQuad(f32 value, Combine combine) {
  for (i32 distance = 1; distance < 4; distance *= 2)
    value = combine(value, bitcast<f32>(shuffleWordXor(bitcast<u32>(value), distance)));
  return value;
}

/// A left operand that was a `WarpMatrix`.
template <typename T, i32 Lines, i32 Columns>
struct RoundedMatrix {
  /// By the thread's own line and pair of columns.
  u32 pairs[Lines / 8][Columns / 8];

  template <bool IsRight>
  __device__ void load(u32 (&fragment)[4], i32 line, i32 column) const {
    static_assert(!IsRight);
    unrolled<4>(
        [&](i32 word) { fragment[word] = pairs[line / 8 + word % 2][column / 8 + word / 2]; });
  }

  template <typename Shared>
  __device__ void storeTo(Shared matrix) const {
    const Shared own = matrix.from(laneInWarp() / 4, laneInWarp() % 4 * 2);
    unrolled<Lines / 8>([&](i32 i) {
      unrolled<Columns / 8>(
          [&](i32 pair) { storeAligned(own.at(8 * i, 8 * pair), pairs[i][pair]); });
    });
  }
};

/// Sums in f32. A thread has every eighth line, and two neighbours of every eight columns, so that
/// a quad has whole lines. `i` and `j` count the thread's own lines and columns.
template <i32 Lines, i32 Columns>
class WarpMatrix {
public:
  static constexpr i32 kPadded = ceilDivide(Columns, 16) * 16;
  static constexpr i32 kOwnLines = Lines / 8, kOwnColumns = kPadded / 4;

  __device__ static i32 line(i32 i) { return laneInWarp() / 4 + 8 * i; }
  __device__ static i32 column(i32 j) { return laneInWarp() % 4 * 2 + j / 2 * 8 + j % 2; }
  __device__ f32 &at(i32 i, i32 j) { return sums[i / 2][j / 2][i % 2 * 2 + j % 2]; }

  /// Calls `visit(i, j, sum)` for each of the thread's elements.
  template <typename Visit>
  __device__ void forEach(Visit visit) {
    unrolled<kOwnColumns>(
        [&](i32 j) { unrolled<kOwnLines>([&](i32 i) { visit(i, j, at(i, j)); }); });
  }

  /// Adds the product of `Depth` columns of `left` and as many lines of `right`, but not for the
  /// columns from `width` on. Each fragment of `right` is loaded once and serves all the lines,
  /// which is why a warp with more of them reads less shared memory for each multiplication.
  template <i32 Depth, typename Left, typename Right>
  __device__ void addProduct(const Left &left, const Right &right, i32 width = Columns) {
    constexpr bool kIsBF16 = Right::Element::kIsBF16;
#pragma unroll
    for (i32 depth = 0; depth < Depth; depth += 16) {
      u32 a[Lines / 16][4], b[4];
      unrolled<Lines / 16>([&](i32 tile) { left.template load<false>(a[tile], 16 * tile, depth); });
      unrolled<kPadded / 16>([&](i32 step) {
        if (16 * step >= width)
          return;
        right.template load<true>(b, depth, 16 * step);
        unrolled<Lines / 16>([&](i32 tile) {
          multiplyAdd<kIsBF16>(sums[tile][2 * step], a[tile], b[0], b[1]);
          multiplyAdd<kIsBF16>(sums[tile][2 * step + 1], a[tile], b[2], b[3]);
        });
      });
    }
  }

  template <typename T>
  __device__ RoundedMatrix<T, Lines, kPadded> rounded() {
    RoundedMatrix<T, Lines, kPadded> result;
    forEach([&](i32 i, i32 j, f32 sum) {
      if (j % 2 == 0)
        result.pairs[i][j / 2] = roundPair<T::kIsBF16>(sum, at(i, j + 1));
    });
    return result;
  }

  // These two move the first `width` columns of the thread's line `i`. If `InPairs`, the width is
  // even and `first` is aligned to two elements.

  template <bool InPairs>
  __device__ void loadLine(i32 i, const f32 *first, i32 width) {
    forEachRun<InPairs>(width, [&](i32 j) {
      auto pack = loadPack<1 + InPairs>(first + column(0) + (j / 2 * 8 + j % 2));
      unrolled<1 + InPairs>([&](i32 next) { at(i, j + next) = pack[next]; });
    });
  }

  template <bool InPairs, typename T>
  __device__ void storeLine(i32 i, T *first, i32 width) {
    forEachRun<InPairs>(width, [&](i32 j) {
      Pack<T, 1 + InPairs> pack;
      unrolled<1 + InPairs>([&](i32 next) { pack[next] = T(at(i, j + next)); });
      storeAligned(first + column(0) + (j / 2 * 8 + j % 2), pack);
    });
  }

private:
  template <bool InPairs, typename Visit>
  __device__ static void forEachRun(i32 width, Visit visit) {
#pragma unroll
    for (i32 j = 0; j < kOwnColumns; j += 1 + InPairs)
      if (j / 2 * 8 + 8 <= width || column(j) < width)
        visit(j);
  }

  f32 sums[Lines / 16][kPadded / 8][4] = {};
};

/// One bit for each of a thread's elements of a `WarpMatrix`.
template <typename Matrix>
struct WarpMask {
  static_assert(Matrix::kOwnColumns <= 32);
  u32 lines[Matrix::kOwnLines] = {};

  /// Puts `fill` wherever the bit is clear. Going line by line lets one instruction turn several
  /// bits into predicates.
  __device__ void apply(Matrix &matrix, f32 fill) const {
    unrolled<Matrix::kOwnLines>([&](i32 i) {
      unrolled<Matrix::kOwnColumns>(
          [&](i32 j) { matrix.at(i, j) = lines[i] & 1U << j ? matrix.at(i, j) : fill; });
    });
  }

  /// Zeroes the elements whose bits are clear.
  template <typename T, i32 Lines, i32 Columns>
  __device__ void apply(RoundedMatrix<T, Lines, Columns> &matrix) const {
    unrolled<Lines / 8>([&](i32 i) {
      unrolled<Columns / 8>([&](i32 pair) {
        const u32 bits = lines[i] >> 2 * pair;
        matrix.pairs[i][pair] &= (bits & 1 ? 0x0000FFFF : 0) | (bits & 2 ? 0xFFFF0000 : 0);
      });
    });
  }

  /// Has the bits at which `test(line, column)` holds. The loop over the columns stays rolled,
  /// since the test may be long and few tiles need it.
  template <typename Test>
  __device__ static WarpMask where(Test test) {
    WarpMask mask;
    const i32 firstLine = opaque(Matrix::line(0)), firstColumn = opaque(Matrix::column(0));
#pragma unroll 1
    for (i32 j = 0; j < Matrix::kOwnColumns; j += 2)
      unrolled<Matrix::kOwnLines>([&](i32 i) {
        const i32 line = firstLine + 8 * i, column = firstColumn + 4 * j;
        mask.lines[i] |= (u32(test(line, column)) | u32(test(line, column + 1)) << 1) << j;
      });
    return mask;
  }
};

} // namespace mw
