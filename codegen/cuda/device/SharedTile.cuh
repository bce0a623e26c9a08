// Tiles of 16-bit floats in shared memory, and how they get there.
#pragma once

#include "AttentionBlock.cuh"

namespace mw {

/// A view of shared memory, as an operand of the tensor cores.
template <typename T, i32 Pitch, bool Transposed = false>
struct SharedMatrix {
  using Element = T;
  T *data;

  __device__ static i32 offsetOf(i32 line, i32 column) {
    return Transposed ? column * Pitch + line : line * Pitch + column;
  }
  __device__ T *at(i32 line, i32 column) const { return data + offsetOf(line, column); }
  __device__ SharedMatrix from(i32 line, i32 column) const { return {at(line, column)}; }
  __device__ SharedMatrix<T, Pitch, !Transposed> transposed() const { return {data}; }

  /// Loads the 16 x 16 elements from this line and column on, as a left or a right operand.
  template <bool IsRight>
  __device__ void load(u32 (&fragment)[4], i32 line, i32 column) const {
    const i32 lane = laneInWarp(), down = lane / 8 % 2 * 8, across = lane / 16 * 8;
    const T *own = Transposed ? at(down, across + lane % 8) : at(down + lane % 8, across);
    loadMatrices<Transposed != IsRight>(fragment, own, sizeof(T) * offsetOf(line, column));
  }
};

/// A line is an odd number of 16-byte chunks long. So the same chunk of eight lines, which is what
/// `loadMatrices` reads, is in eight different banks, and every address in a loop over the tile is
/// one register plus a constant.
__host__ __device__ constexpr i32 pitchOf(i32 columns) { return ceilDivide(columns, 16) * 16 + 8; }

template <typename T, i32 Lines, i32 Columns>
struct SharedTile : SharedMatrix<T, pitchOf(Columns)> {
  /// The columns are padded with zeros to a multiple of 16.
  static constexpr i32 kChunks = ceilDivide(Columns, 16) * 2, kSize = Lines * pitchOf(Columns);

  __device__ static SharedTile in(SharedMemory &memory, i32 stages = 1) {
    return {{memory.take<T>(stages * kSize)}};
  }
  __device__ SharedTile stage(i32 number) const { return {{this->data + number * kSize}}; }

  /// Fills the lines for which `has(line)`, and zeroes the others. `address(line, further, column)`
  /// is that of an element of line `line + further`, where `further` is a constant. The elements
  /// arrive as asynchronous copies if they are `Chunked`: in aligned runs of eight.
  template <bool Chunked, i32 Threads, typename Has, typename Address>
  __device__ void fetch(Has has, Address address) const {
    if constexpr (Chunked)
      copyChunks<Threads>(has, address);
    else
#pragma unroll 1
      for (u32 index = threadIdx.x; index < Lines * kChunks * 8; index += Threads) {
        const i32 line = index / (kChunks * 8), column = index % (kChunks * 8);
        *this->at(line, column) =
            has(line) && column < Columns ? *address(line, 0, column) : T(0.0f);
      }
  }

private:
  /// Eight neighbouring threads copy 128 bytes of one line.
  template <i32 Threads, typename Has, typename Address>
  __device__ void copyChunks(Has has, Address address) const {
    constexpr i32 kLinesAtOnce = Threads / 8;
    const u32 thread = opaque(threadIdx.x);
    const i32 line = thread / 8, column = thread % 8 * 8;
    if (kLinesAtOnce > Lines && line >= Lines)
      return;
#pragma unroll
    for (i32 further = 0; further < Lines; further += kLinesAtOnce) {
      const T *first = address(line, further, column);
#pragma unroll
      for (i32 right = 0; right < kChunks * 8; right += 64)
        if (right + 64 <= kChunks * 8 || column + right < kChunks * 8)
          copyAsync(this->at(line, column), sizeof(T) * this->offsetOf(further, right),
                    first + right,
                    has(line + further) && (Columns % 16 == 0 || column + right < Columns));
    }
  }
};

/// The four operands of attention, as tiles that fill themselves.
enum class Operand { Query, OutputGrad, Key, Value };

template <Operand Which, typename Problem, typename Tiles>
struct OperandShape {
  static constexpr bool kOfRows = Which == Operand::Query || Which == Operand::OutputGrad;
  static constexpr bool kOfDepth = Which == Operand::Query || Which == Operand::Key;
  using Tile = SharedTile<typename Problem::Element, kOfRows ? Tiles::kRows : Tiles::kKeys,
                          kOfDepth ? Problem::kD : Problem::kE>;
};

template <Operand Which, typename Problem, typename Tiles>
class OperandTiles {
  using Shape = OperandShape<Which, Problem, Tiles>;
  using Block = AttentionBlock<Problem, Tiles>;

public:
  /// The tile that a block holds has one stage.
  __device__ OperandTiles(const Block &block, SharedMemory &memory)
      : block(block),
        tiles(Shape::Tile::in(memory, Shape::kOfRows == Tiles::kHoldsRows ? 1 : Tiles::kStages)) {}

  __device__ auto stage(i32 number = 0) const { return tiles.stage(number); }

  __device__ void fetch(i32 visit = 0, i32 toStage = 0) const {
    auto has = [&](i32 line) {
      return Shape::kOfRows ? block.hasRow(visit, line) : block.hasKey(visit, line);
    };
    // Addresses are affine, so whole queries or keys further on are a constant away.
    auto address = [&](i32 line, i32 further, i32 column) {
      constexpr i32 kGroups = Problem::kGroups;
      const Pair at =
          Shape::kOfRows ? block.rowAt(visit, line + further % kGroups) : block.keyAt(visit, line);
      const Pair step{0, 0, 0, further / kGroups, further};
      return addressOf(at, column) + (addressOf(step, 0) - addressOf({}, 0));
    };

    stage(toStage).template fetch<Problem::kChunked, Tiles::kThreads>(has, address);
  }

private:
  __device__ auto addressOf(Pair at, i32 column) const {
    if constexpr (Which == Operand::Query)
      return block.problem.query(at, column);
    else if constexpr (Which == Operand::OutputGrad)
      return block.problem.outputGrad(at, column);
    else if constexpr (Which == Operand::Key)
      return block.problem.key(at, column);
    else
      return block.problem.value(at, column);
  }

  const Block &block;
  typename Shape::Tile tiles;
};

} // namespace mw
