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

/// In a dense [batch, query, head, group].
template <typename Problem>
__device__ i64 denseRow(Pair at) {
  return ((i64(at.b) * Problem::kQueries + at.q) * Problem::kHeads + at.h) * Problem::kGroups +
         at.g;
}

/// In a dense [batch, key, head].
template <typename Problem>
__device__ i64 denseKey(Pair at) {
  return (i64(at.b) * Problem::kKeys + at.k) * Problem::kHeads + at.h;
}

/// Inclusive bounds on one input of the mask. It starts empty.
struct Interval {
  i64 low = ~0ULL >> 1, high = -i64(~0ULL >> 1) - 1;

  __device__ void include(i64 value) {
    low = minimum(low, value);
    high = maximum(high, value);
  }
  /// Joins the intervals of each `Lanes` neighbouring lanes.
  template <i32 Lanes>
  __device__ void gather() {
    low = Total<Min, i64>{low}.gather<Lanes>();
    high = Total<Max, i64>{high}.gather<Lanes>();
  }
};

/// Whether some query of a tile may see some key, and whether all surely see all.
struct Verdict {
  bool seesAny, seesAll;
};

/// A block holds one tile of rows and visits the tiles of keys, or the other way round. `Parts`
/// blocks hold the same tile and divide the work on it. Shared memory has `Stages` visited tiles.
template <i32 Threads, i32 Rows, i32 Keys, i32 Stages, i32 Parts, bool HoldsRows>
struct Tiling {
  static constexpr i32 kThreads = Threads, kWarps = Threads / kWarpSize;
  static constexpr i32 kRows = Rows, kKeys = Keys, kStages = Stages, kParts = Parts;
  static constexpr bool kHoldsRows = HoldsRows;
};

/// A bump allocator of shared memory. The compiler's `Tiling::sharedMemoryBytes` mirrors the calls.
class SharedMemory {
public:
  template <typename T>
  __device__ T *take(i32 count) {
    T *taken = reinterpret_cast<T *>(next);
    next += (count * sizeof(T) + 127) / 128 * 128;
    return taken;
  }

private:
  char *next = sharedMemory();
};

__host__ __device__ constexpr i32 largestDivisor(i32 number, i32 most) {
  return number % most == 0 ? most : largestDivisor(number, most - 1);
}

template <typename Problem, typename Tiles>
class AttentionBlock {
public:
  static constexpr i32 kRows = Problem::kQueries * Problem::kGroups, kKeys = Problem::kKeys;
  static constexpr i32 kRowTiles = ceilDivide(kRows, Tiles::kRows),
                       kKeyTiles = ceilDivide(kKeys, Tiles::kKeys);
  /// Parts that hold rows take the tiles of keys round-robin, and so get equal work however full a
  /// cache is. Parts that hold keys each visit all the rows, from the last to the first.
  static constexpr i32 kStripes = Tiles::kHoldsRows ? Tiles::kParts : 1;
  static constexpr i32 kVisits = ceilDivide(Tiles::kHoldsRows ? kKeyTiles : kRowTiles, kStripes);
  /// Whether the last tile is short. If not, bounds checks compile to nothing.
  static constexpr bool kRowsAreRagged = kRows % Tiles::kRows != 0,
                        kKeysAreRagged = kKeys % Tiles::kKeys != 0;

  /// Takes the work of block `number`, classifies all its visits by the mask, and counts the flops
  /// of those that it will make.
  __device__ AttentionBlock(const Problem &problem, u32 number, SharedMemory &memory, u64 *flops)
      : problem(problem), seenAny(memory.take<u32>(kWords)), seenAll(memory.take<u32>(kWords)) {
    place(number);
#pragma unroll 1
    for (i32 word = threadIdx.x; word < kWords; word += Tiles::kThreads)
      seenAny[word] = seenAll[word] = 0;
    __syncthreads();
    const u64 pairs = Total<Sum, u64>{classifyVisits()}.gather<kWarpSize>();
    if (flops && pairs != 0 && laneInWarp() == 0 && (Tiles::kHoldsRows || part == 0))
      atomicAdd(flops, pairs * Problem::kFlopsPerPair);
    __syncthreads();
  }

  /// The first visit from this one on in which a query may see a key, or else `kVisits`.
  __device__ i32 next(u32 visit) const {
#pragma unroll 1
    for (; visit < kVisits; visit = (visit | (kWarpSize - 1)) + 1)
      if (u32 later = seenAny[visit / kWarpSize] >> visit % kWarpSize)
        return visit + __ffs(later) - 1;
    return kVisits;
  }
  /// Whether a visit needs no mask: every query sees every key, and the tile has no padding that
  /// could reach a result.
  __device__ bool isFull(u32 visit) const {
    if constexpr (!Problem::kMasks && !kKeysAreRagged && (Tiles::kHoldsRows || !kRowsAreRagged))
      return true;
    return seenAll[visit / kWarpSize] >> visit % kWarpSize & 1;
  }

  __device__ i32 firstRow(i32 visit = 0) const {
    return (Tiles::kHoldsRows ? held : kVisits - 1 - visit) * Tiles::kRows;
  }
  __device__ i32 firstKey(i32 visit = 0) const {
    return (Tiles::kHoldsRows ? visit * kStripes + part : held) * Tiles::kKeys;
  }
  __device__ i32 rowCount(i32 visit = 0) const {
    return kRowsAreRagged ? minimum(+Tiles::kRows, kRows - firstRow(visit)) : Tiles::kRows;
  }
  __device__ i32 keyCount(i32 visit = 0) const {
    return kKeysAreRagged ? minimum(+Tiles::kKeys, kKeys - firstKey(visit)) : Tiles::kKeys;
  }

  // These take positions within a visit's tile.

  /// May be past the end.
  __device__ Pair rowAt(i32 visit, i32 row) const {
    const u32 place = firstRow(visit) + row;
    return {b, h, i32(place % Problem::kGroups), i32(place / Problem::kGroups), 0};
  }

  /// May be past the end.
  __device__ Pair keyAt(i32 visit, i32 key) const { return {b, h, 0, 0, firstKey(visit) + key}; }
  /// Past the end, the last row or key stands in.
  __device__ Pair pair(i32 visit, i32 row, i32 key) const {
    Pair at = rowAt(visit, kRowsAreRagged ? minimum(row, rowCount(visit) - 1) : row);
    at.k = firstKey(visit) + (kKeysAreRagged ? minimum(key, keyCount(visit) - 1) : key);
    return at;
  }
  __device__ bool hasRow(i32 visit, i32 row) const {
    return !kRowsAreRagged || row < rowCount(visit);
  }
  __device__ bool hasKey(i32 visit, i32 key) const {
    return !kKeysAreRagged || key < keyCount(visit);
  }
  __device__ bool sees(i32 visit, i32 row, i32 key) const {
    return hasRow(visit, row) & hasKey(visit, key) & problem.sees(pair(visit, row, key));
  }
  __device__ static i64 rowIndex(Pair at) { return denseRow<Problem>(at); }
  __device__ i64 rowIndex(i32 visit, i32 row) const { return rowIndex(pair(visit, row, 0)); }
  __device__ i64 keyIndex(i32 key) const { return denseKey<Problem>(keyAt(0, key)); }

  const Problem problem;
  i32 b, h, held, part;

private:
  static constexpr i32 kWords = ceilDivide(kVisits, kWarpSize);

  /// Under a causal mask the last rows and the first keys have the most to do, so they go first.
  /// That order holds within a few heads at a time, whose tiles then meet in the L2 cache.
  __device__ void place(u32 number) {
    constexpr u32 kHeld = Tiles::kHoldsRows ? kRowTiles : kKeyTiles;
    constexpr u32 kTogether = largestDivisor(Problem::kBatch * Problem::kHeads, 8);
    part = number % Tiles::kParts;
    number /= Tiles::kParts;
    const u32 tile = number / kTogether % kHeld;
    const u32 head = number / kTogether / kHeld * kTogether + number % kTogether;
    held = Tiles::kHoldsRows ? kHeld - 1 - tile : tile;
    b = head / Problem::kHeads;
    h = head % Problem::kHeads;
  }

  /// The lanes that classify one visit together. Where visits are few, as in decoding, one thread
  /// would scan a whole tile while the others idle.
  static constexpr i32 kTeam = Problem::kMasks && 8 * kVisits <= Tiles::kThreads ? 8 : 1;

  /// Widens `inputs` by this lane's part of one side of a tile.
  __device__ void scan(bool ofRows, i32 visit, Interval *inputs) const {
    const i32 count = ofRows ? rowCount(visit) : keyCount(visit);
#pragma unroll 8
    for (i32 line = threadIdx.x % kTeam; line < count; line += kTeam)
      ofRows ? problem.boundQuery(rowAt(visit, line), inputs)
             : problem.boundKey(keyAt(visit, line), inputs);
  }

  /// Gives this thread's term of the number of pairs in the tiles that are not skipped.
  __device__ u64 classifyVisits() const {
    struct {
      Interval inputs[Problem::kInputs];
    } ofHeld;
    scan(Tiles::kHoldsRows, 0, ofHeld.inputs);
    u64 pairs = 0;
#pragma unroll 1
    for (i32 first = 0; first < kVisits; first += Tiles::kThreads / kTeam) {
      const i32 visit = first + threadIdx.x / kTeam;
      const bool exists = visit < kVisits && firstKey(visit) < kKeys;
      auto bounds = ofHeld;
      if (exists)
        scan(!Tiles::kHoldsRows, visit, bounds.inputs);
      for (Interval &input : bounds.inputs)
        input.gather<kTeam>();
      if (!exists || threadIdx.x % kTeam != 0)
        continue;
      const Verdict verdict = problem.classify(bounds.inputs);
      const bool whole =
          keyCount(visit) == Tiles::kKeys && (Tiles::kHoldsRows || rowCount(visit) == Tiles::kRows);
      atomicOr(&seenAny[visit / kWarpSize], u32(verdict.seesAny) << visit % kWarpSize);
      atomicOr(&seenAll[visit / kWarpSize], u32(whole && verdict.seesAll) << visit % kWarpSize);
      pairs += verdict.seesAny ? rowCount(visit) * keyCount(visit) : 0;
    }
    return pairs;
  }

  u32 *seenAny, *seenAll;
};

} // namespace mw
