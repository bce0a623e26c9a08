// The arithmetic of NCCL's reductions.
#pragma once

#include <nccl.h>

#include <cstddef>

namespace simulator {

/// 0 for a type that is not simulated.
size_t widthOf(ncclDataType_t type);

/// Reduces `count` elements of each rank's term, `stride` bytes apart, as they would pass round a
/// ring that ends at the rank `last`. Every step rounds to the elements' own type, and a maximum or
/// a minimum drops a NaN.
void reduceRoundRing(ncclDataType_t type, ncclRedOp_t operation, const std::byte *terms,
                     size_t stride, int ranks, int last, size_t count, std::byte *result);

} // namespace simulator
