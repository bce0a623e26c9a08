// A block's part of a grouped matmul.
//
// A generated `Problem` has the sizes, the operands' offsets, the order of the rows and the
// epilogue. Either its rows are grouped, and each group has its own right operand; or its terms
// are, and each group has its own result.
#pragma once

#include "Packs.cuh"

namespace mw {

/// `Quantum` and `Gap` number the tiles of grouped rows, as the compiler's RowTiles.h describes.
template <i32 Rows, i32 Columns, i32 Terms, i32 Quantum, i32 Gap>
struct GroupedTiling {
  static constexpr i32 kRows = Rows, kColumns = Columns, kTerms = Terms, kQuantum = Quantum,
                       kGap = Gap;
};

template <typename Problem, typename Tiles>
class GroupedTile {
public:
  /// Neighbouring blocks have the same rows, which they then find in the L2 cache.
  __device__ GroupedTile(const Problem &problem, u64 *flops) : problem(problem) {
    constexpr u32 kAcross = ceilDivide(Problem::kColumns, Tiles::kColumns);
    firstColumn = blockIdx.x % kAcross * Tiles::kColumns;
    columns = minimum(+Tiles::kColumns, Problem::kColumns - firstColumn);
    if constexpr (Problem::kGroupsRows)
      findRows(blockIdx.x / kAcross);
    else
      findTerms(blockIdx.x / kAcross);
    if (threadIdx.x == 0 && rows > 0 && terms > 0)
      atomicAdd(flops, 2 * u64(rows * columns) * terms);
  }

  // These take a position within the tile, and give one within the problem.
  __device__ i32 row(i32 index) const {
    return Problem::kGroupsRows ? i32(problem.order()[firstRow + index]) : firstRow + index;
  }
  __device__ i32 column(i32 index) const { return firstColumn + index; }
  __device__ i32 term(i32 index) const {
    return Problem::kGroupsRows ? index : i32(problem.order()[firstTerm + index]);
  }

  const Problem problem;
  /// A block whose number names no tile has no rows. Rows without a group have no terms.
  i32 group = 0, rows = 0, columns = 0, terms = 0;

private:
  __device__ void findRows(i32 tile) {
    auto bound = [&](i32 each) {
      return each > Problem::kGroups ? Problem::kRows : i32(problem.bounds()[each]);
    };
    auto firstTileOf = [&](i32 each) { return bound(each) / Tiles::kQuantum + each * Tiles::kGap; };
    for (i32 beyond = Problem::kGroups + 1; beyond - group > 1;) {
      const i32 middle = (group + beyond) / 2;
      (firstTileOf(middle) <= tile ? group : beyond) = middle;
    }
    const i32 offset = (tile - firstTileOf(group)) * Tiles::kQuantum;
    firstRow = bound(group) + offset;
    rows = offset % Tiles::kRows == 0
               ? maximum(minimum(+Tiles::kRows, bound(group + 1) - firstRow), 0)
               : 0;
    terms = group < Problem::kGroups ? Problem::kTerms : 0;
  }

  __device__ void findTerms(i32 tile) {
    constexpr i32 kDown = ceilDivide(Problem::kRows, Tiles::kRows);
    group = tile / kDown;
    firstRow = tile % kDown * Tiles::kRows;
    rows = minimum(+Tiles::kRows, Problem::kRows - firstRow);
    firstTerm = i32(problem.bounds()[group]);
    terms = i32(problem.bounds()[group + 1]) - firstTerm;
  }

  i32 firstRow = 0, firstColumn = 0, firstTerm = 0;
};

/// One operand of a tile. A *line* is one of its rows, or one of its columns.
template <typename Tile, bool IsLeft>
struct GroupedOperand {
  const Tile &tile;

  __device__ i32 lines() const { return IsLeft ? tile.rows : tile.columns; }
  __device__ auto line(i32 index) const {
    if constexpr (IsLeft)
      return tile.problem.leftLine(tile.row(index));
    else
      return tile.problem.rightLine(tile.group, tile.column(index));
  }
  __device__ i64 offsetOf(i32 term) const {
    return IsLeft ? tile.problem.leftTerm(tile.term(term))
                  : tile.problem.rightTerm(tile.term(term));
  }
  /// Narrow weights are widened here.
  __device__ auto element(i32 index, i32 term) const {
    if constexpr (!IsLeft && decltype(tile.problem)::kWidensRight)
      return tile.problem.widenRight(tile.group, tile.column(index), tile.term(term));
    else
      return line(index)[offsetOf(term)];
  }
};

} // namespace mw
