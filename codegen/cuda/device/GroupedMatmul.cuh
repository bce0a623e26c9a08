// Grouped matmuls: on the tensor cores for 16-bit floats, and with plain multiply-adds otherwise.
// Rows are gathered on their way into shared memory and scattered from the registers, so no sorted
// copy of them exists.
#pragma once

#include "GroupedTile.cuh"
#include "SharedTile.cuh"
#include "TensorCores.cuh"

namespace mw {

/// How the first `Threads` of a block copy one operand to shared memory. It keeps the order that it
/// has in global memory: `AlongTerms` if its neighbouring elements are terms of one line. If it is
/// `Chunked`, it is made of aligned runs of eight.
template <typename T, typename Operand, i32 Lines, i32 Terms, i32 Threads, bool AlongTerms,
          bool Chunked>
class OperandCopier {
  static constexpr i32 kRun = Chunked ? 8 : 1, kAcross = (AlongTerms ? Terms : Lines) / kRun;
  static constexpr i32 kCopies = Lines * Terms / kRun / Threads;
  static_assert(kCopies * kRun * Threads == Lines * Terms);

public:
  __device__ explicit OperandCopier(Operand operand) : operand(operand) {
    if constexpr (Chunked)
      unrolled<kCopies>([&](i32 copy) { starts[copy] = startOf(copy); });
  }

  /// Starts to copy the terms from `first` on. What is past the end of a line or of the terms is 0.
  template <typename Tile>
  __device__ void fetch(i32 first, Tile &&tile) const {
#pragma unroll(Chunked ? kCopies : 1)
    for (i32 copy = 0; copy < kCopies; ++copy) {
      const i32 term = first + (AlongTerms ? inner(copy) : outer(copy));
      const bool exists = lineOf(copy) < operand.lines() && term < operand.tile.terms;
      T *to = tile.at(outer(copy), inner(copy));
      if constexpr (Chunked)
        copyAsync(to, 0, starts[copy] + (exists ? operand.offsetOf(term) : 0), exists);
      else
        *to = exists ? T(operand.element(lineOf(copy), term)) : T(0.0f);
    }
  }

private:
  __device__ static i32 outer(i32 copy) { return (copy * Threads + threadIdx.x) / kAcross; }
  __device__ static i32 inner(i32 copy) { return (copy * Threads + threadIdx.x) % kAcross * kRun; }
  __device__ static i32 lineOf(i32 copy) { return AlongTerms ? outer(copy) : inner(copy); }
  __device__ const T *startOf(i32 copy) const {
    return operand.line(lineOf(copy) < operand.lines() ? lineOf(copy) : 0);
  }

  Operand operand;
  const T *starts[Chunked ? kCopies : 1] = {};
};

/// The stages of one operand in shared memory.
template <typename T, typename Operand, i32 Lines, i32 Terms, i32 Stages, i32 Threads,
          bool AlongTerms, bool Chunked>
class StagedOperand {
  using Tile = SharedTile<T, AlongTerms ? Lines : Terms, AlongTerms ? Terms : Lines>;

public:
  __device__ StagedOperand(Operand operand, SharedMemory &memory)
      : copier(operand), tiles(Tile::in(memory, Stages)) {}

  __device__ void fetch(i32 first, i32 stage) const { copier.fetch(first, tiles.stage(stage)); }

  /// As lines by terms.
  __device__ auto matrix(i32 stage) const {
    if constexpr (AlongTerms)
      return tiles.stage(stage).from(0, 0);
    else
      return tiles.stage(stage).transposed();
  }

private:
  OperandCopier<T, Operand, Lines, Terms, Threads, AlongTerms, Chunked> copier;
  Tile tiles;
};

/// Finishes and stores a warp's part of a tile.
template <typename Problem, typename Tiles, typename Sums>
__device__ void storeSums(const GroupedTile<Problem, Tiles> &tile, Sums &sums, i32 firstRow,
                          i32 firstColumn) {
  const Problem &problem = tile.problem;
  constexpr i32 kRun = Problem::kStoresPairs ? 2 : 1;
  unrolled<Sums::kOwnLines>([&](i32 i) {
    if (firstRow + sums.line(i) >= tile.rows)
      return;
    const i32 row = tile.row(firstRow + sums.line(i));
    unrolled<Sums::kOwnColumns / kRun>([&](i32 run) {
      const i32 own = firstColumn + sums.column(run * kRun), column = tile.column(own);
      if (own >= tile.columns)
        return;
      Pack<typename Problem::Result, kRun> pack;
      unrolled<kRun>([&](i32 next) {
        pack[next] = problem.finish(tile.group, row, column + next, sums.at(i, run * kRun + next));
      });
      storeAligned(problem.result(tile.group, row, column), pack);
    });
  });
}

/// Four warps divide the tile, as two by two if it is high enough.
template <typename Tiles, i32 Stages, typename Problem>
__device__ void groupedMatmulOnTensorCores(const Problem &problem, u64 *flops) {
  using Tile = GroupedTile<Problem, Tiles>;
  using Element = typename Problem::Element;
  constexpr i32 kThreads = 4 * kWarpSize, kWarpsDown = Tiles::kRows >= 32 ? 2 : 1;
  constexpr i32 kRows = Tiles::kRows / kWarpsDown, kColumns = Tiles::kColumns / (4 / kWarpsDown);
  const Tile tile(problem, flops);
  if (tile.rows == 0)
    return;
  const i32 firstRow = warpInBlock() % kWarpsDown * kRows,
            firstColumn = warpInBlock() / kWarpsDown * kColumns;

  WarpMatrix<kRows, kColumns> sums;
  if (tile.terms > 0) {
    SharedMemory memory;
    const StagedOperand<Element, GroupedOperand<Tile, true>, Tiles::kRows, Tiles::kTerms, Stages,
                        kThreads, Problem::kLeftAlongTerms, Problem::kLeftChunked>
        left({tile}, memory);
    const StagedOperand<Element, GroupedOperand<Tile, false>, Tiles::kColumns, Tiles::kTerms,
                        Stages, kThreads, Problem::kRightAlongTerms, Problem::kRightChunked>
        right({tile}, memory);
    const i32 steps = ceilDivide(tile.terms, Tiles::kTerms);
    auto fetch = [&](i32 step, i32 stage) {
      if (step < steps) {
        left.fetch(step * Tiles::kTerms, stage);
        right.fetch(step * Tiles::kTerms, stage);
      }
      commitCopies();
    };
    unrolled<Stages - 1>([&](i32 step) { fetch(step, step); });
#pragma unroll 1
    for (i32 step = 0, stage = 0; step < steps;
         ++step, stage = stage + 1 < Stages ? stage + 1 : 0) {
      waitForGroups<Stages - 2>();
      __syncthreads();
      fetch(step + Stages - 1, stage > 0 ? stage - 1 : Stages - 1);
      sums.template addProduct<Tiles::kTerms>(
          left.matrix(stage).from(firstRow, 0),
          right.matrix(stage).from(firstColumn, 0).transposed());
    }
  }

  storeSums(tile, sums, firstRow, firstColumn);
}

/// Copies terms of an operand to `staged`, which is terms by lines.
template <i32 Lines, i32 Terms, i32 Threads, bool AlongTerms, typename Operand, typename Real>
__device__ void stagePlainly(Operand operand, i32 first, Real *staged) {
#pragma unroll 1
  for (i32 index = threadIdx.x; index < Lines * Terms; index += Threads) {
    const i32 line = AlongTerms ? index / Terms : index % Lines,
              term = AlongTerms ? index % Terms : index / Lines;
    const bool exists = line < operand.lines() && first + term < operand.tile.terms;
    staged[term * (Lines + 1) + line] = exists ? Real(operand.element(line, first + term)) : 0;
  }
}

/// 8 by 16 threads divide the tile. Each has every eighth row and every sixteenth column.
template <typename Tiles, typename Problem>
__device__ void plainGroupedMatmul(const Problem &problem, u64 *flops) {
  using Tile = GroupedTile<Problem, Tiles>;
  using Real = typename Problem::Real;
  constexpr i32 kDown = 8, kAcross = 16, kRows = Tiles::kRows / kDown,
                kColumns = Tiles::kColumns / kAcross;
  const Tile tile(problem, flops);
  if (tile.rows == 0)
    return;
  SharedMemory memory;
  Real *left = memory.take<Real>(Tiles::kTerms * (Tiles::kRows + 1));
  Real *right = memory.take<Real>(Tiles::kTerms * (Tiles::kColumns + 1));
  auto rowOf = [](i32 i) -> i32 { return threadIdx.x / kAcross + i * kDown; };
  auto columnOf = [](i32 j) -> i32 { return threadIdx.x % kAcross + j * kAcross; };

  Real sums[kRows][kColumns] = {};
#pragma unroll 1
  for (i32 first = 0; first < tile.terms; first += Tiles::kTerms) {
    stagePlainly<Tiles::kRows, Tiles::kTerms, kDown * kAcross, Problem::kLeftAlongTerms>(
        GroupedOperand<Tile, true>{tile}, first, left);
    stagePlainly<Tiles::kColumns, Tiles::kTerms, kDown * kAcross, Problem::kRightAlongTerms>(
        GroupedOperand<Tile, false>{tile}, first, right);
    __syncthreads();
#pragma unroll 4
    for (i32 term = 0; term < Tiles::kTerms; ++term)
      unrolled<kRows>([&](i32 i) {
        unrolled<kColumns>([&](i32 j) {
          sums[i][j] += left[term * (Tiles::kRows + 1) + rowOf(i)] *
                        right[term * (Tiles::kColumns + 1) + columnOf(j)];
        });
      });
    __syncthreads();
  }

  unrolled<kRows>([&](i32 i) {
    unrolled<kColumns>([&](i32 j) {
      if (rowOf(i) >= tile.rows || columnOf(j) >= tile.columns)
        return;
      const i32 row = tile.row(rowOf(i)), column = tile.column(columnOf(j));
      *problem.result(tile.group, row, column) =
          problem.finish(tile.group, row, column, sums[i][j]);
    });
  });
}

} // namespace mw
