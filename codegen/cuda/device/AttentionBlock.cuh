// What every attention kernel shares: a block's place in the work, and the tiles that it visits.
//
// A generated `Problem` has the sizes, the addresses of elements, and the regions. A *row* is one
// query of one group, with the groups innermost, so all groups of a head share its keys and values.
#pragma once

#include "Reductions.cuh"

namespace mw {

/// A query and a key, by batch, head, group, query and key.
struct Pair {
  i32 b, h, g, q, k;
};

/// Inclusive bounds on one input of the mask. It starts empty.
struct Interval {
  i64 low = ~0ULL >> 1, high = -i64(~0ULL >> 1) - 1;

  __device__ void include(i64 value) {
    low = minimum(low, value);
    high = maximum(high, value);
  }
};

/// Whether some query of a tile may see some key, and whether all surely see all.
struct Verdict {
  bool seesAny, seesAll;
};

/// A block holds one tile of rows and passes the tiles of keys across it, or the other way round.
/// `Parts` blocks hold the same tile and share the work on it.
template <i32 Threads, i32 Rows, i32 Keys, i32 Parts, bool HoldsRows>
struct Tiling {
  static constexpr i32 kThreads = Threads, kRows = Rows, kKeys = Keys, kParts = Parts;
  static constexpr bool kHoldsRows = HoldsRows;
};

/// A bump allocator of shared memory. The compiler's `sharedMemoryOf` mirrors the calls.
class SharedMemory {
public:
  template <typename T>
  __device__ T *take(i32 count) {
    T *taken = reinterpret_cast<T *>(next);
    next += ceilDivide(count * sizeof(T), 128) * 128;
    return taken;
  }

private:
  char *next = sharedMemory();
};

template <typename Problem, typename Tiles>
class AttentionBlock {
public:
  static constexpr i32 kRows = Problem::kQueries * Problem::kGroups, kKeys = Problem::kKeys;
  static constexpr i32 kRowTiles = ceilDivide(kRows, Tiles::kRows),
                       kKeyTiles = ceilDivide(kKeys, Tiles::kKeys);
  /// Parts that hold rows take the tiles of keys round-robin, and so get equal work however full a
  /// cache is. Parts that hold keys each take all the rows.
  static constexpr i32 kStripes = Tiles::kHoldsRows ? Tiles::kParts : 1;
  static constexpr i32 kVisits = ceilDivide(Tiles::kHoldsRows ? kKeyTiles : kRowTiles, kStripes);

  /// Classifies all its visits by the mask, and counts the flops of those that it will make.
  __device__ AttentionBlock(const Problem &problem, SharedMemory &memory, u64 *flops)
      : problem(problem), seenAny(memory.take<u32>(kWords)), seenAll(memory.take<u32>(kWords)) {
    constexpr i32 kHeld = Tiles::kHoldsRows ? kRowTiles : kKeyTiles;
    part = blockIdx.x % Tiles::kParts;
    // Under a causal mask the last rows and the first keys have the most to do, so they go first.
    held = blockIdx.x / Tiles::kParts % kHeld;
    held = Tiles::kHoldsRows ? kHeld - 1 - held : held;
    h = blockIdx.x / Tiles::kParts / kHeld % Problem::kHeads;
    b = blockIdx.x / Tiles::kParts / kHeld / Problem::kHeads;

    u64 pairs = 0;
    for (i32 visit = threadIdx.x; visit < kWords * kWarpSize; visit += Tiles::kThreads) {
      const Verdict verdict = classify(visit);
      pairs += verdict.seesAny ? rowCount(visit) * keyCount(visit) : 0;
      u32 any = ballot(verdict.seesAny), all = ballot(verdict.seesAll);
      if (laneInWarp() == 0) {
        seenAny[visit / kWarpSize] = any;
        seenAll[visit / kWarpSize] = all;
      }
    }
    if (flops && pairs != 0)
      atomicAdd(flops, pairs * Problem::kFlopsPerPair);
    __syncthreads();
  }

  /// The first visit from this one on in which a query may see a key, or else `kVisits`.
  __device__ i32 next(i32 visit) const {
    for (; visit < kVisits; visit = (visit | (kWarpSize - 1)) + 1)
      if (u32 later = seenAny[visit / kWarpSize] >> visit % kWarpSize)
        return visit + __ffs(later) - 1;
    return kVisits;
  }
  /// Whether the tile that it visits is whole, and every query there sees every key.
  __device__ bool isFull(i32 visit) const {
    return seenAll[visit / kWarpSize] >> visit % kWarpSize & 1;
  }

  __device__ i32 firstRow(i32 visit = 0) const {
    return (Tiles::kHoldsRows ? held : visit) * Tiles::kRows;
  }
  __device__ i32 firstKey(i32 visit = 0) const {
    return (Tiles::kHoldsRows ? visit * kStripes + part : held) * Tiles::kKeys;
  }
  __device__ i32 rowCount(i32 visit = 0) const {
    return minimum(+Tiles::kRows, kRows - firstRow(visit));
  }
  __device__ i32 keyCount(i32 visit = 0) const {
    return minimum(+Tiles::kKeys, kKeys - firstKey(visit));
  }

  // These take places within a visit's tile. Past the end, the last row or key stands in.

  __device__ Pair pair(i32 visit, i32 row, i32 key) const {
    u32 place = minimum(firstRow(visit) + row, kRows - 1);
    return {b, h, i32(place % Problem::kGroups), i32(place / Problem::kGroups),
            minimum(firstKey(visit) + key, kKeys - 1)};
  }
  __device__ bool sees(i32 visit, i32 row, i32 key) const {
    return row < rowCount(visit) && key < keyCount(visit) && problem.sees(pair(visit, row, key));
  }
  /// In a dense [batch, query, head, group].
  __device__ i64 rowIndex(i32 visit, i32 row) const {
    Pair at = pair(visit, row, 0);
    return ((i64(b) * Problem::kQueries + at.q) * Problem::kHeads + h) * Problem::kGroups + at.g;
  }
  /// In a dense [batch, key, head].
  __device__ i64 keyIndex(i32 key) const {
    return (i64(b) * kKeys + firstKey() + key) * Problem::kHeads + h;
  }

  const Problem problem;
  i32 part;

private:
  static constexpr i32 kWords = ceilDivide(kVisits, kWarpSize);

  __device__ Verdict classify(i32 visit) const {
    if (visit >= kVisits || keyCount(visit) <= 0)
      return {false, false};
    Interval inputs[Problem::kInputs];
    for (i32 row = 0; row < rowCount(visit); ++row)
      problem.boundQuery(pair(visit, row, 0), inputs);
    for (i32 key = 0; key < keyCount(visit); ++key)
      problem.boundKey(pair(visit, 0, key), inputs);
    const Verdict verdict = problem.classify(inputs);
    bool whole =
        Tiles::kHoldsRows ? keyCount(visit) == Tiles::kKeys : rowCount(visit) == Tiles::kRows;
    return {verdict.seesAny, whole && verdict.seesAll};
  }

  u32 *seenAny, *seenAll;
  i32 held, h, b;
};

} // namespace mw
