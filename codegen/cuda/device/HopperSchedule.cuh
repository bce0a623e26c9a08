// The work of Hopper's attention kernels, and the order in which persistent blocks take it.
//
// A *work item* is 128 queries of one group, or 128 keys, which a block holds while it visits the
// tiles of the other side that the mask leaves. A launch before the kernel summarises each tile
// once, so that judging a visit reads two summaries.
#pragma once

#include "Softmax.cuh"
#include "Warpgroup.cuh"

namespace mw {

/// What a kernel computes. The sums for both keys and values of a wide head do not fit in
/// registers.
enum class HopperKernel { Outputs, QueryGrads, KeyAndValueGrads, KeyGrads, ValueGrads };

template <HopperKernel Kernel, i32 Visited, i32 Stages>
struct HopperTiling {
  static constexpr HopperKernel kKernel = Kernel;
  static constexpr bool kIsForward = Kernel == HopperKernel::Outputs;
  static constexpr bool kHoldsRows = kIsForward || Kernel == HopperKernel::QueryGrads;
  static constexpr i32 kHeld = 128, kVisited = Visited, kStages = Stages;
  static constexpr i32 kRows = kHoldsRows ? kHeld : Visited, kKeys = kHoldsRows ? Visited : kHeld;
};

/// Queries of one group by keys, from `corner` on.
template <typename Problem, typename Tiles>
struct ScoreTile {
  static constexpr bool kRowsAreRagged = Problem::kQueries % Tiles::kRows != 0,
                        kKeysAreRagged = Problem::kKeys % Tiles::kKeys != 0;
  Pair corner;

  __device__ i32 rowCount() const {
    return kRowsAreRagged ? minimum(+Tiles::kRows, Problem::kQueries - corner.q) : Tiles::kRows;
  }
  __device__ i32 keyCount() const {
    return kKeysAreRagged ? minimum(+Tiles::kKeys, Problem::kKeys - corner.k) : Tiles::kKeys;
  }
  __device__ bool hasRow(i32 row) const { return !kRowsAreRagged || row < rowCount(); }
  __device__ bool hasKey(i32 key) const { return !kKeysAreRagged || key < keyCount(); }

  /// Past the end, the last query or key stands in.
  __device__ Pair pair(i32 row, i32 key) const {
    return {corner.b, corner.h, corner.g,
            kRowsAreRagged ? minimum(corner.q + row, Problem::kQueries - 1) : corner.q + row,
            kKeysAreRagged ? minimum(corner.k + key, Problem::kKeys - 1) : corner.k + key};
  }
  __device__ bool sees(const Problem &problem, i32 row, i32 key) const {
    return hasRow(row) & hasKey(key) & problem.sees(pair(row, key));
  }

  __device__ i64 rowIndex(i32 row) const { return denseRow<Problem>(pair(row, 0)); }
  __device__ i64 keyIndex(i32 key) const { return denseKey<Problem>(pair(0, key)); }
};

template <i32 Inputs>
struct TileSummary {
  Interval inputs[Inputs];
  /// The keys whose values are not finite: for each thread of a quad, a line of a `WarpMask`.
  u32 garbage[4];
};

/// A view of the workspace, whose first word counts the work items that have been taken.
template <typename Problem, typename Tiles>
class Schedule {
public:
  using Tile = ScoreTile<Problem, Tiles>;
  using Summary = TileSummary<Problem::kInputs>;
  static constexpr u32 kHeads = Problem::kBatch * Problem::kHeads, kGroups = Problem::kGroups;
  /// Of one head. The groups are innermost, so they meet their keys in the L2 cache.
  static constexpr u32 kRowTiles = ceilDivide(Problem::kQueries, Tiles::kRows) * kGroups,
                       kKeyTiles = ceilDivide(Problem::kKeys, Tiles::kKeys);
  static constexpr u32 kHeldTiles = Tiles::kHoldsRows ? kRowTiles : kKeyTiles,
                       kVisits = Tiles::kHoldsRows ? kKeyTiles : kRowTiles;
  /// Only the forward pass multiplies values by weights of 0.
  static constexpr bool kSeeksGarbage = Tiles::kIsForward && Problem::kMasks;

  __device__ explicit Schedule(char *workspace) : workspace(workspace) {}

  /// The launch before the kernel. A warp takes one tile.
  __device__ void prepare(const Problem &problem) const {
    if (threadInGrid() == 0)
      *counter() = 0;
    const u64 warp = threadInGrid() / kWarpSize;
    if (!Problem::kMasks || warp >= u64(kHeads) * (kRowTiles + kKeyTiles))
      return;
    const u32 head = warp / (kRowTiles + kKeyTiles), number = warp % (kRowTiles + kKeyTiles);
    const bool ofRows = number < kRowTiles;
    const Tile tile{ofRows ? withRows(cornerOf(head), number)
                           : withKeys(cornerOf(head), number - kRowTiles)};
    Summary summary{};
    for (i32 line = laneInWarp(); line < (ofRows ? tile.rowCount() : tile.keyCount());
         line += kWarpSize)
      ofRows ? problem.boundQuery(tile.pair(line, 0), summary.inputs)
             : problem.boundKey(tile.pair(0, line), summary.inputs);
    unrolled<Problem::kInputs>(
        [&](i32 index) { summary.inputs[index].template gather<kWarpSize>(); });
    if (kSeeksGarbage && !ofRows)
      findGarbage(problem, tile, summary.garbage);
    if (laneInWarp() == 0)
      summaries()[warp] = summary;
  }

  /// A whole warp calls this, and gets false when nothing is left. Under a causal mask the last
  /// queries and the first keys have the most to do, so within a few heads they go first.
  __device__ bool take(Pair &item) const {
    constexpr u32 kTogether = largestDivisor(kHeads, 8);
    const u32 ticket = shuffleWord(laneInWarp() == 0 ? fetchAndIncrement(counter()) : 0, 0);
    const u32 tile = ticket / kTogether % kHeldTiles;
    item = cornerOf(ticket / kTogether / kHeldTiles * kTogether + ticket % kTogether);
    item = Tiles::kHoldsRows ? withRows(item, kHeldTiles - 1 - tile) : withKeys(item, tile);
    return ticket < kHeads * kHeldTiles;
  }

  __device__ static Tile visit(Pair item, u32 number) {
    return {Tiles::kHoldsRows ? withKeys(item, number) : withRows(item, number)};
  }

  __device__ const Summary &ofRows(Pair at) const {
    return ofHead(at)[u32(at.q) / Tiles::kRows * kGroups + at.g];
  }
  __device__ const Summary &ofKeys(Pair at) const {
    return ofHead(at)[kRowTiles + u32(at.k) / Tiles::kKeys];
  }

  /// A tile with padding that could reach a result does not count as wholly seen.
  __device__ Verdict classify(const Problem &problem, Tile tile) const {
    Verdict verdict{true, true};
    if constexpr (Problem::kMasks) {
      Interval inputs[Problem::kInputs];
      unrolled<Problem::kInputs>([&](i32 index) {
        const Interval &a = ofRows(tile.corner).inputs[index],
                       &b = ofKeys(tile.corner).inputs[index];
        inputs[index] = {minimum(a.low, b.low), maximum(a.high, b.high)};
      });
      verdict = problem.classify(inputs);
    }
    verdict.seesAll &=
        tile.keyCount() == Tiles::kKeys && (Tiles::kHoldsRows || tile.rowCount() == Tiles::kRows);
    return verdict;
  }

private:
  __device__ u32 *counter() const { return reinterpret_cast<u32 *>(workspace); }
  __device__ Summary *summaries() const { return reinterpret_cast<Summary *>(workspace + 16); }
  __device__ const Summary *ofHead(Pair at) const {
    return summaries() + u64(at.b * Problem::kHeads + at.h) * (kRowTiles + kKeyTiles);
  }

  __device__ static Pair cornerOf(u32 head) {
    return {i32(head / Problem::kHeads), i32(head % Problem::kHeads), 0, 0, 0};
  }
  __device__ static Pair withRows(Pair at, u32 tile) {
    return {at.b, at.h, i32(tile % kGroups), i32(tile / kGroups * Tiles::kRows), at.k};
  }
  __device__ static Pair withKeys(Pair at, u32 tile) {
    return {at.b, at.h, at.g, at.q, i32(tile * Tiles::kKeys)};
  }

  __device__ static void findGarbage(const Problem &problem, Tile tile, u32 (&garbage)[4]) {
    constexpr u32 kChunks = Problem::kE / 8;
#pragma unroll 8
    for (u32 index = laneInWarp(); index < tile.keyCount() * kChunks; index += kWarpSize) {
      const u32 key = index / kChunks;
      if (hasGarbage(problem.value(tile.pair(0, key), index % kChunks * 8)))
        unrolled<4>([&](i32 thread) {
          garbage[thread] |= u32(key % 8 / 2 == thread) << (key / 8 * 2 + key % 2);
        });
    }
    for (i32 distance = 1; distance < kWarpSize; distance *= 2)
      unrolled<4>(
          [&](i32 thread) { garbage[thread] |= shuffleWordXor(garbage[thread], distance); });
  }

  char *workspace;
};

/// The visits of one work item that the mask leaves. A warp classifies 32 at a time.
template <typename Problem, typename Tiles>
class Visits {
  using Plan = Schedule<Problem, Tiles>;

public:
  __device__ Visits(const Problem &problem, Plan schedule, Pair item)
      : problem(problem), schedule(schedule), item(item) {}

  __device__ bool any() {
#pragma unroll 1
    for (; seen == 0 && classified < Plan::kVisits; classified += kWarpSize) {
      Verdict verdict{false, false};
      if (const u32 number = classified + laneInWarp(); number < Plan::kVisits)
        verdict = schedule.classify(problem, Plan::visit(item, number));
      seen = ballot(verdict.seesAny);
      full = ballot(verdict.seesAll);
    }
    return seen != 0;
  }

  /// After `any`. `isFull` says whether the tile needs no mask.
  __device__ typename Plan::Tile next(bool &isFull) {
    const u32 lane = __ffs(seen) - 1;
    seen &= seen - 1;
    isFull = full >> lane & 1;
    return Plan::visit(item, classified - kWarpSize + lane);
  }

private:
  const Problem &problem;
  Plan schedule;
  Pair item;
  u32 classified = 0, seen = 0, full = 0;
};

} // namespace mw
