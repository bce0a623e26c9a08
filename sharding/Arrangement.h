// How a tile maps to the flat buffers of a library's collective, which hold one block for each
// rank.
#pragma once

#include "sharding/Collective.h"

namespace mw {

/// A tile of [outer, length, inner] elements, whose middle dimension `splits` divide among the
/// members of a group. The flat buffer is [rank, outer, blockLength, inner]. Ranks follow the
/// devices' numbers, whatever the order of the splits, so one communicator serves a set of axes.
struct Arrangement {
  int64_t outer, length, inner;
  Splits splits;

  int64_t blockLength() const { return localSize(length, splits); }
  /// The elements of one block, padding included.
  int64_t blockSize() const { return outer * blockLength() * inner; }
  /// The difference in rank between neighbours along `split`, which is one of `splits`.
  int64_t rankStride(const Split &split) const;
  /// Whether the tile already is the flat buffer.
  bool isIdentity() const;
};

/// The arrangement of the tile that a reduce-scatter or an all-to-all divides into blocks, and of
/// the tile that an all-gather or an all-to-all joins from blocks. Nothing for other collectives.
std::optional<Arrangement> sourceArrangement(const Collective &collective);
std::optional<Arrangement> targetArrangement(const Collective &collective);

} // namespace mw
