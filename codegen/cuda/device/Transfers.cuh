// The kernels with which the runtime packs, unpacks and combines the messages of a collective.
#pragma once

#include "Piece.h"
#include "Reductions.cuh"

namespace mw {

struct Offsets {
  i64 source, target;
};

__device__ inline Offsets locate(const Piece &piece, i64 element) {
  Offsets offsets{0, 0};
  i64 rest = piece.first + element;
  for (i32 dim = 0; dim < piece.rank; ++dim) {
    const Piece::Dimension &dimension = piece.dimensions[dim];
    i64 index = rest / dimension.innerSize, segment = dimension.firstSegment;
    rest -= index * dimension.innerSize;
    while (index >= piece.segments[segment].length)
      index -= piece.segments[segment++].length;
    offsets.source += (piece.segments[segment].source + index) * dimension.sourceStride;
    offsets.target += (piece.segments[segment].target + index) * dimension.targetStride;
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

extern "C" __global__ void movePiece(const __grid_constant__ Piece piece, const u8 *source,
                                     u8 *target, Packed packed) {
  const i64 element = threadInGrid() * piece.run;
  if (element >= piece.count)
    return;
  const Offsets at = locate(piece, element);
  moveWord(piece.run * piece.width, source + (packed == Source ? element : at.source) * piece.width,
           target + (packed == Target ? element : at.target) * piece.width);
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

/// As runtime/Combine.h says. The terms are packed, `stride` bytes apart. `dtype` counts as
/// `DType`.
extern "C" __global__ void combinePiece(const __grid_constant__ Piece piece, const u8 *terms,
                                        i64 stride, i32 count, u8 *target, i32 dtype,
                                        i32 combiner) {
  const i64 element = threadInGrid();
  if (element >= piece.count)
    return;
  const auto kind = Reduction(combiner);
  terms += element * piece.width;
  target += locate(piece, element).target * piece.width;
  switch (dtype) {
  case 0:
    return combineAs<u8, i64>(kind == Sum ? Max : kind, terms, stride, count, target);
  case 1:
    return combineAs<u8, i64>(kind, terms, stride, count, target);
  case 2:
    return combineAs<i8, i64>(kind, terms, stride, count, target);
  case 3:
    return combineAs<i16, i64>(kind, terms, stride, count, target);
  case 4:
    return combineAs<i32, i64>(kind, terms, stride, count, target);
  case 5:
    return combineAs<i64, i64>(kind, terms, stride, count, target);
  case 6:
    return combineAs<f16, f32>(kind, terms, stride, count, target);
  case 7:
    return combineAs<bf16, f32>(kind, terms, stride, count, target);
  case 8:
    return combineAs<f32, f32>(kind, terms, stride, count, target);
  default:
    return combineAs<f64, f64>(kind, terms, stride, count, target);
  }
}

} // namespace mw
