// The kernels with which the runtime packs, unpacks and combines the messages of a collective.
#pragma once

#include "ChunkDescriptor.h"
#include "Reductions.cuh"

namespace mw {

struct Offsets {
  i64 source, target;
};

__device__ inline Offsets locate(const ChunkDescriptor &chunk, i64 element) {
  Offsets offsets{0, 0};
  i64 rest = chunk.first + element;
  for (i32 dim = 0; dim < chunk.rank; ++dim) {
    const ChunkDescriptor::Dimension &dimension = chunk.dimensions[dim];
    i64 index = rest / dimension.innerSize, segment = dimension.firstSegment;
    rest -= index * dimension.innerSize;
    while (index >= chunk.segments[segment].length)
      index -= chunk.segments[segment++].length;
    offsets.source += (chunk.segments[segment].source + index) * dimension.sourceStride;
    offsets.target += (chunk.segments[segment].target + index) * dimension.targetStride;
  }
  return offsets;
}

template <i32 Bytes = 16>
__device__ void moveWord(i32 bytes, const u8 *from, u8 *to) {
  if (bytes == Bytes)
    storeAligned(to, loadPack<Bytes>(from));
  else if constexpr (Bytes > 1)
    moveWord<Bytes / 2>(bytes, from, to);
}

extern "C" __global__ void movePiece(const __grid_constant__ ChunkDescriptor chunk,
                                     const u8 *source, u8 *target, Packed packed) {
  const i64 element = threadInGrid() * chunk.run;
  if (element >= chunk.count)
    return;
  const Offsets at = locate(chunk, element);
  moveWord(chunk.run * chunk.width, source + (packed == Source ? element : at.source) * chunk.width,
           target + (packed == Target ? element : at.target) * chunk.width);
}

/// Copies between a tile and its flat buffer of one block for each rank, which is the `packed`
/// side. Each thread takes one word of the tile, and finds its place as sharding/Indexing.h does.
extern "C" __global__ void arrangeBlocks(const __grid_constant__ ArrangementDescriptor tile,
                                         const u8 *source, u8 *target, Packed packed) {
  const i64 inTile = threadInGrid(), row = inTile / tile.inner, outer = row / tile.length;
  if (outer >= tile.outer)
    return;
  i64 index = row - outer * tile.length, rank = 0, blockLength = tile.length;
  for (i32 level = 0; level < tile.splitCount; ++level) {
    const ArrangementDescriptor::Split &split = tile.splits[level];
    const i64 chunk = split.isZigzag ? split.shardSize / 2 : split.shardSize,
              number = index / chunk;
    const bool isMirrored = number >= split.members;
    rank += (isMirrored ? 2 * split.members - 1 - number : number) * split.rankStride;
    index += (isMirrored ? chunk : 0) - number * chunk;
    blockLength = split.shardSize;
  }
  const i64 inBlocks =
      inTile + ((rank * tile.outer + outer) * blockLength + index - row) * tile.inner;
  moveWord(tile.wordBytes, source + (packed == Source ? inBlocks : inTile) * tile.wordBytes,
           target + (packed == Target ? inBlocks : inTile) * tile.wordBytes);
}

template <typename T, typename Wide>
__device__ void combineAs(Reduction kind, const u8 *term, i64 stride, i32 count, u8 *target) {
  Wide total = Wide(loadAligned<T>(term));
  for (i32 next = 1; next < count; ++next) {
    Wide x = Wide(loadAligned<T>(term + next * stride));
    if constexpr (Wide(0.5) == 0)
      total = kind == Sum ? Wide(u64(total) + u64(x)) : total;
    else
      total = kind == Sum ? total + x : total;
    total = kind == Max ? maximum(total, x) : kind == Min ? minimum(total, x) : total;
  }
  storeAligned(target, T(total));
}

/// Reduces as runtime/Combine.h says. The terms are packed, `stride` bytes apart.
extern "C" __global__ void combinePiece(const __grid_constant__ ChunkDescriptor chunk,
                                        const u8 *terms, i64 stride, i32 count, u8 *target,
                                        ReducedType dtype, i32 combiner) {
  const i64 element = threadInGrid();
  if (element >= chunk.count)
    return;
  const auto kind = Reduction(combiner);
  terms += element * chunk.width;
  target += locate(chunk, element).target * chunk.width;
  switch (dtype) {
  case ReducedType::Bool:
    return combineAs<u8, i64>(kind == Sum ? Max : kind, terms, stride, count, target);
  case ReducedType::U8:
    return combineAs<u8, i64>(kind, terms, stride, count, target);
  case ReducedType::I8:
    return combineAs<i8, i64>(kind, terms, stride, count, target);
  case ReducedType::I16:
    return combineAs<i16, i64>(kind, terms, stride, count, target);
  case ReducedType::I32:
    return combineAs<i32, i64>(kind, terms, stride, count, target);
  case ReducedType::I64:
    return combineAs<i64, i64>(kind, terms, stride, count, target);
  case ReducedType::F16:
    return combineAs<f16, f32>(kind, terms, stride, count, target);
  case ReducedType::BF16:
    return combineAs<bf16, f32>(kind, terms, stride, count, target);
  case ReducedType::F32:
    return combineAs<f32, f32>(kind, terms, stride, count, target);
  case ReducedType::F64:
    return combineAs<f64, f64>(kind, terms, stride, count, target);
  }
}

} // namespace mw
