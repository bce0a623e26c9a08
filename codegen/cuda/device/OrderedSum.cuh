// Lets several blocks add to the same tiles in global memory, in a fixed order and without
// floating-point atomics, so that the sums are the same bits in every run.
#pragma once

#include "AttentionBlock.cuh"

namespace mw {

/// Numbers the blocks of a launch in the order in which they start, which `blockIdx` does not
/// promise. A block may then wait for any lower number, since that block is running or done.
/// `counter` starts at 0.
__device__ inline u32 takeTicket(u32 *counter, SharedMemory &memory) {
  u32 *ticket = memory.take<u32>(1);
  if (threadIdx.x == 0)
    *ticket = fetchAndIncrement(counter);
  __syncthreads();
  return *ticket;
}

/// The members of a chain of blocks go through the same `Tiles` tiles in the same order, and each
/// skips any that it likes. A member adds to a tile only when all members before it are past that
/// tile. Their tickets must be lower than its own.
template <i32 Threads, u32 Tiles>
class OrderedSum {
public:
  /// `progress` has a word for each member, which starts at 0: the number of tiles that it is past.
  __device__ OrderedSum(u32 *progress, i32 member) : progress(progress), member(member) {}

  /// The block may add to the tile after its next barrier.
  __device__ void waitFor(u32 tile) {
    if (tile < cleared)
      return;
    cleared = Tiles;
#pragma unroll 1
    for (i32 other = opaque(threadIdx.x); other < member; other += Threads) {
      u32 past = loadAcquire(progress + other);
      for (; past <= tile; past = loadAcquire(progress + other))
        backOff();
      cleared = minimum(cleared, past);
    }
  }

  /// Says that the block is past all tiles before this one. A barrier must separate this from its
  /// additions to them.
  __device__ void reach(u32 tile) const {
    // The first threads poll, so the last waits for the stores.
    if (threadIdx.x == Threads - 1)
      storeRelease(progress + member, tile);
  }

private:
  u32 *progress;
  i32 member;
  /// The members that this thread polls are known to be past so many tiles.
  u32 cleared = 0;
};

} // namespace mw
