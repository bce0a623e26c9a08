// Tiles of 16-bit floats in shared memory, and their products, which stay in a warp's registers.
#pragma once

#include "AttentionBlock.cuh"

namespace mw {

/// Each line is chunks of 16 bytes, whose order is swizzled by the line's number. So the same chunk
/// of eight lines, which is what `loadMatrices` reads, is in eight different banks.
template <typename T, i32 Lines, i32 Columns>
struct SharedTile {
  /// Of 16 columns. Those past the last hold zeros.
  static constexpr i32 kSteps = ceilDivide(Columns, 16), kPitch = ceilDivide(Columns, 64) * 64;
  T *data;

  __device__ static SharedTile in(SharedMemory &memory, i32 stages = 1) {
    return {memory.take<T>(stages * Lines * kPitch)};
  }
  __device__ SharedTile stage(i32 number) const { return {data + number * Lines * kPitch}; }
  __device__ T *chunk(i32 line, i32 number) const {
    return data + line * kPitch + (number ^ (line & 7)) * 8;
  }

  /// Fills the first `lines` from `address(line, column)`, and the rest with zeros. If they are
  /// `Chunked`, as aligned runs of eight, they arrive by `waitForCopies`.
  template <bool Chunked, i32 Threads, typename Address>
  __device__ void fetch(i32 lines, Address address) const {
#pragma unroll 1
    for (u32 index = threadIdx.x; index < Lines * 2 * kSteps; index += Threads) {
      i32 line = index / (2 * kSteps), column = index % (2 * kSteps) * 8;
      T *to = chunk(line, column / 8);
      if constexpr (Chunked)
        copyAsync(to, address(line, column < Columns ? column : 0),
                  line < lines && column < Columns);
      else
        for (i32 next = column; next < column + 8; ++next)
          *to++ = line < lines && next < Columns ? *address(line, next) : T(0.0f);
    }
  }
};

/// A warp's 16 x `Columns` matrix. A thread has elements of two lines, and the four threads of a
/// quad have the whole of them.
template <i32 Columns>
struct WarpSums {
  static constexpr i32 kSlots = ceilDivide(Columns, 16) * 8;
  f32 sums[kSlots / 4][4] = {};

  __device__ f32 &operator[](i32 slot) { return sums[slot / 4][slot % 4]; }
  /// Which of the thread's two lines a slot is on.
  __device__ static i32 halfOf(i32 slot) { return slot / 2 % 2; }
  /// Within the block's tile, of which each warp has 16 lines.
  __device__ static i32 line(i32 half) { return firstLine() + laneInWarp() / 4 + 8 * half; }
  __device__ static i32 column(i32 slot) { return slot / 4 * 8 + laneInWarp() % 4 * 2 + slot % 2; }

  /// Calls `visit(half, column, sum)` for each of the thread's elements.
  template <typename Visit>
  __device__ void forEach(Visit visit) {
#pragma unroll
    for (i32 slot = 0; slot < kSlots; ++slot)
      visit(halfOf(slot), column(slot), (*this)[slot]);
  }

  /// A bit for each slot at which `test(line, column)` holds. The loop is rolled to spare
  /// registers.
  template <typename Test>
  __device__ static u32 where(Test test) {
    static_assert(kSlots <= 32);
    u32 bits = 0;
#pragma unroll 1
    for (i32 slot = 0; slot < kSlots; ++slot)
      bits |= u32(test(line(halfOf(slot)), column(slot))) << slot;
    return bits;
  }

  /// Adds the product of the warp's lines of `left` with the transpose of `right`.
  template <typename T, i32 Lines, i32 Depth>
  __device__ void addProducts(SharedTile<T, Lines, Depth> left,
                              SharedTile<T, Columns, Depth> right) {
    const i32 lane = laneInWarp();
#pragma unroll
    for (i32 step = 0; step < left.kSteps; ++step) {
      u32 a[4], b[4];
      loadMatrices<false>(a, left.chunk(firstLine() + lane % 16, 2 * step + lane / 16));
#pragma unroll
      for (i32 pair = 0; pair < Columns / 16; ++pair) {
        loadMatrices<false>(
            b, right.chunk(16 * pair + lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2));
        multiplyAdd<T::kIsBF16>(sums[2 * pair], a, b[0], b[1]);
        multiplyAdd<T::kIsBF16>(sums[2 * pair + 1], a, b[2], b[3]);
      }
    }
  }

  /// Adds the product of `weights`, rounded to `T`, with the columns of `right` from `first` on.
  /// Two neighbouring matrices of sums have the register layout of one left operand.
  template <typename T, i32 Depth, i32 Width>
  __device__ void addWeighted(WarpSums<Depth> &weights, SharedTile<T, Depth, Width> right,
                              i32 first = 0) {
    const i32 lane = laneInWarp();
#pragma unroll
    for (i32 step = 0; step < Depth / 16; ++step) {
      u32 a[4], b[4];
#pragma unroll
      for (i32 word = 0; word < 4; ++word)
        a[word] = T(weights[8 * step + 2 * word]).raw | u32(T(weights[8 * step + 2 * word + 1]).raw)
                                                            << 16;
#pragma unroll
      for (i32 pair = 0; pair < kSlots / 8; ++pair) {
        if (first / 16 + pair >= right.kSteps)
          continue;
        loadMatrices<true>(b, right.chunk(16 * step + lane % 16, first / 8 + 2 * pair + lane / 16));
        multiplyAdd<T::kIsBF16>(sums[2 * pair], a, b[0], b[1]);
        multiplyAdd<T::kIsBF16>(sums[2 * pair + 1], a, b[2], b[3]);
      }
    }
  }

private:
  __device__ static i32 firstLine() { return threadIdx.x / kWarpSize * 16; }
};

/// The tiles of one side of attention: q and the output's gradient, or k and v.
template <typename Problem, typename Tiles, bool OfRows>
struct Operands {
  using Block = AttentionBlock<Problem, Tiles>;
  static constexpr i32 kLines = OfRows ? Tiles::kRows : Tiles::kKeys;
  SharedTile<typename Problem::Element, kLines, Problem::kD> byD;
  SharedTile<typename Problem::Element, kLines, Problem::kE> byE;

  __device__ static Operands in(SharedMemory &memory, i32 stages = 1) {
    return {decltype(byD)::in(memory, stages), decltype(byE)::in(memory, stages)};
  }
  __device__ Operands stage(i32 number) const { return {byD.stage(number), byE.stage(number)}; }

  __device__ void fetch(const Block &block, i32 visit = 0) const {
    const i32 lines = OfRows ? block.rowCount(visit) : block.keyCount(visit);
    byD.template fetch<Problem::kChunked, Tiles::kThreads>(lines, [&](i32 line, i32 d) {
      return OfRows ? block.problem.query(block.pair(visit, line, 0), d)
                    : block.problem.key(block.pair(visit, 0, line), d);
    });
    byE.template fetch<Problem::kChunked, Tiles::kThreads>(lines, [&](i32 line, i32 e) {
      if constexpr (OfRows)
        return block.problem.outputGrad(block.pair(visit, line, 0), e);
      else
        return block.problem.value(block.pair(visit, 0, line), e);
    });
  }
};

/// Makes a block's visits with two stages of shared memory: while `compute(visit, stage)` works in
/// one, `fetch(visit, stage)` fills the other.
template <typename Block, typename Fetch, typename Compute>
__device__ void pipeline(const Block &block, Fetch fetch, Compute compute) {
  i32 visit = block.next(0);
  if (visit < block.kVisits)
    fetch(visit, 0);
  for (i32 stage = 0;; stage ^= 1) {
    waitForCopies();
    // This stage has now arrived for all, and all are done with the other.
    __syncthreads();
    if (visit == block.kVisits)
      return;
    const i32 next = block.next(visit + 1);
    if (next < block.kVisits)
      fetch(next, stage ^ 1);
    compute(visit, stage);
    visit = next;
  }
}

} // namespace mw
