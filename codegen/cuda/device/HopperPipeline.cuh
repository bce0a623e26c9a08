// The producer warp of Hopper's attention kernels, and what its consumers see of it.
//
// Each side of attention has two operands: queries and output gradients, or keys and values. The
// *first* of them has the depth of the scores' product, and the *second* that of the values. The
// producer takes work items, skips what the mask hides, and loads the rest by TMA. A note travels
// with each tile, so the consumers need not know the schedule.
#pragma once

#include "Channel.cuh"
#include "HopperSchedule.cuh"
#include "RecomputedWeights.cuh"

namespace mw {

struct ItemNote {
  Pair corner;
  bool exists, hasVisits;
};

struct VisitNote {
  i32 group, first;
  bool isFull, isLast;
  /// The values that were not finite have been replaced by zeros.
  bool hadGarbage;
};

/// Dimensions are column, query or key, group, head and batch. A box is one panel of a tile.
struct OperandMaps {
  const TensorMap &queries, &keys, &values, &outputGrads;
};

template <typename Problem, typename Tiles>
struct AttentionStorage {
  using Element = typename Problem::Element;
  static constexpr i32 kStages = Tiles::kStages;
  using HeldFirst = SwizzledTile<Element, Tiles::kHeld, Problem::kD>;
  using HeldSecond = SwizzledTile<Element, Tiles::kHeld, Problem::kE>;
  using First = SwizzledTile<Element, Tiles::kVisited, Problem::kD>;
  using Second = SwizzledTile<Element, Tiles::kVisited, Problem::kE>;
  static constexpr bool kHoldsSecond =
      !Tiles::kIsForward && Tiles::kKernel != HopperKernel::ValueGrads;
  static constexpr u32 kHeldBytes = sizeof(HeldFirst) + (kHoldsSecond ? sizeof(HeldSecond) : 0);

  __device__ HeldFirst &heldFirst() { return *reinterpret_cast<HeldFirst *>(held); }
  __device__ HeldSecond &heldSecond() {
    return *reinterpret_cast<HeldSecond *>(held + sizeof(HeldFirst));
  }

  char held[kHeldBytes];
  First firsts[kStages];
  Second seconds[kStages];
  /// Of visited queries. They travel with the first operand.
  RowStatistics statistics[kStages][Tiles::kHoldsRows ? 1 : Tiles::kRows];
  Channel<1> itemChannel;
  Channel<kStages> firstChannel, secondChannel;
  ItemNote item;
  VisitNote visits[kStages];
};

template <typename Problem, typename Tiles>
class AttentionProducer {
  using Storage = AttentionStorage<Problem, Tiles>;
  using Tile = ScoreTile<Problem, Tiles>;
  static constexpr bool kHoldsRows = Tiles::kHoldsRows;

public:
  __device__ AttentionProducer(const Problem &problem, Schedule<Problem, Tiles> schedule,
                               OperandMaps maps, Gradients<f32> gradients)
      : problem(problem), schedule(schedule), maps(maps), gradients(gradients) {}

  __device__ void run(u64 *flops) {
    for (Pair item; schedule.take(item);) {
      Visits<Problem, Tiles> visits(problem, schedule, item);
      bool hasMore = visits.any();
      sendItem({item, true, hasMore});
      u32 visited = 0;
      while (hasMore) {
        bool isFull;
        const Tile tile = visits.next(isFull);
        hasMore = visits.any();
        sendVisit(tile, isFull, !hasMore);
        visited += kHoldsRows ? tile.keyCount() : tile.rowCount();
      }
      // Of the kernels for the gradients, the first counts for all.
      if (kHoldsRows && visited != 0 && laneInWarp() == 0)
        atomicAdd(flops, u64(visited) * Tile{item}.rowCount() * Problem::kFlopsPerPair);
    }
    sendItem({});
  }

private:
  template <bool OfRows, typename Shared>
  __device__ static void load(Shared &tile, const TensorMap &map, Pair at, Mbarrier &barrier) {
    if (laneInWarp() == 0)
      unrolled<Shared::kPanels>([&](i32 panel) {
        loadBox(tile.panels[panel], map,
                {panel * kPanelColumns, OfRows ? at.q : at.k, OfRows ? at.g : 0, at.h, at.b},
                barrier);
      });
  }

  __device__ void sendItem(ItemNote note) {
    items.acquire();
    if (laneInWarp() == 0)
      shared.item = note;
    if (note.hasVisits) {
      load<kHoldsRows>(shared.heldFirst(), kHoldsRows ? maps.queries : maps.keys, note.corner,
                       items.barrier());
      if constexpr (Storage::kHoldsSecond)
        load<kHoldsRows>(shared.heldSecond(), kHoldsRows ? maps.outputGrads : maps.values,
                         note.corner, items.barrier());
    }
    items.send(note.hasVisits ? Storage::kHeldBytes : 0);
  }

  __device__ void sendVisit(Tile tile, bool isFull, bool isLast) {
    const Pair at = tile.corner;
    bool hadGarbage = false;
    if (schedule.kSeeksGarbage && !isFull)
      hadGarbage = ballot(schedule.ofKeys(at).garbage[laneInWarp() % 4] != 0) != 0;

    const u32 stage = firsts.acquire();
    load<!kHoldsRows>(shared.firsts[stage], kHoldsRows ? maps.keys : maps.queries, at,
                      firsts.barrier());
    if (laneInWarp() == 0)
      shared.visits[stage] = {at.g, kHoldsRows ? at.k : at.q, isFull, isLast, hadGarbage};
    if constexpr (!kHoldsRows)
      unrolled<Tiles::kRows / kWarpSize>([&](i32 round) {
        const i32 row = round * kWarpSize + laneInWarp();
        shared.statistics[stage][row] = RowStatistics::of(gradients, tile.rowIndex(row));
      });
    firsts.send(sizeof(typename Storage::First));

    seconds.acquire();
    if (hadGarbage)
      copyFiniteValues(tile, shared.seconds[stage]);
    else
      load<!kHoldsRows>(shared.seconds[stage], kHoldsRows ? maps.values : maps.outputGrads, at,
                        seconds.barrier());
    seconds.send(hadGarbage ? 0 : sizeof(typename Storage::Second));
  }

  /// The values that the mask hides may be garbage, which a tensor core would multiply by 0.
  __device__ void copyFiniteValues(Tile tile, typename Storage::Second &to) const {
    constexpr u32 kChunks = wholePanels(Problem::kE) / 8;
#pragma unroll 1
    for (u32 index = laneInWarp(); index < Tiles::kVisited * kChunks; index += kWarpSize) {
      const u32 key = index / kChunks, column = index % kChunks * 8;
      const auto *from = problem.value(tile.pair(0, key), column);
      const bool isKept = tile.hasKey(key) && column < Problem::kE && !hasGarbage(from);
      storeAligned(to.at(key, column), isKept ? loadAligned<Pack<u32, 4>>(from) : Pack<u32, 4>{});
    }
    fenceAsyncProxy();
  }

  const Problem &problem;
  Schedule<Problem, Tiles> schedule;
  OperandMaps maps;
  Gradients<f32> gradients;
  Storage &shared = sharedStorage<Storage>();
  Sender<1> items{shared.itemChannel};
  Sender<Tiles::kStages> firsts{shared.firstChannel}, seconds{shared.secondChannel};
};

/// One consumer warpgroup's end of the channels. It has 64 of the lines that the block holds.
template <typename Problem, typename Tiles>
struct AttentionConsumer {
  using Storage = AttentionStorage<Problem, Tiles>;
  using Scores = WarpMatrix<16, Tiles::kVisited>;

  __device__ explicit AttentionConsumer(i32 number) : number(number), turns(number) {}

  /// Waits for the next work item, and gives whether there is one.
  __device__ bool startItem() {
    items.receive();
    const ItemNote note = shared.item;
    tile.corner = note.corner;
    visit.isLast = !note.hasVisits;
    return note.exists;
  }
  /// When the held operands are no longer needed.
  __device__ void releaseItem() { items.release(0); }

  /// Waits for the first operand of the next visit, and gives its stage.
  __device__ u32 startVisit() {
    const u32 stage = firsts.receive();
    visit = shared.visits[stage];
    (Tiles::kHoldsRows ? tile.corner.k : tile.corner.q) = visit.first;
    if constexpr (!Tiles::kHoldsRows)
      tile.corner.g = visit.group;
    return stage;
  }

  /// Each starts the product of a held operand and the visited one.
  __device__ void multiplyFirsts(Scores &scores, u32 stage) {
    startProduct<Problem::kD, false>(scores,
                                     shared.heldFirst().operand().from(number * kWarpgroupLines),
                                     shared.firsts[stage].operand());
  }
  __device__ void multiplySeconds(Scores &scores, u32 stage) {
    startProduct<Problem::kE, false>(scores,
                                     shared.heldSecond().operand().from(number * kWarpgroupLines),
                                     shared.seconds[stage].operand());
  }

  __device__ i32 firstLine() const { return number * kWarpgroupLines + 16 * warpInWarpgroup(); }
  /// Within the held tile, for the thread's own line `i`.
  __device__ i32 line(i32 i) const { return firstLine() + Scores::line(i); }
  __device__ Pair pair(i32 i, i32 j) const {
    return Tiles::kHoldsRows ? tile.pair(line(i), Scores::column(j))
                             : tile.pair(Scores::column(j), line(i));
  }
  __device__ WarpMask<Scores> seen(const Problem &problem) const {
    return WarpMask<Scores>::where([&](i32 own, i32 other) {
      return Tiles::kHoldsRows ? tile.sees(problem, firstLine() + own, other)
                               : tile.sees(problem, other, firstLine() + own);
    });
  }

  const i32 number;
  const TensorCoreTurns turns;
  Storage &shared = sharedStorage<Storage>();
  Receiver<1> items{shared.itemChannel};
  Receiver<Tiles::kStages> firsts{shared.firstChannel}, seconds{shared.secondChannel};
  ScoreTile<Problem, Tiles> tile;
  VisitNote visit;
};

/// Gives the warps their roles, and calls `consume(consumer)` for each work item. The producer
/// needs few registers, and leaves the rest to the consumers.
template <i32 SharedBytes, typename Problem, typename Tiles, typename Consume>
__device__ void runAttentionPipeline(const Problem &problem, Schedule<Problem, Tiles> schedule,
                                     OperandMaps maps, Gradients<f32> gradients, u64 *flops,
                                     Consume consume) {
  using Storage = AttentionStorage<Problem, Tiles>;
  static_assert(sizeof(Storage) <= SharedBytes);
  if (Storage &shared = sharedStorage<Storage>(); threadIdx.x == 0) {
    shared.itemChannel.initialise(1);
    shared.firstChannel.initialise(1);
    shared.secondChannel.initialise(1);
  }
  publishChannels();

  if (const i32 warpgroup = warpgroupInBlock(); warpgroup == 0) {
    lowerRegistersTo<40>();
    if (shuffleWord(warpInBlock(), 0) == 0)
      AttentionProducer<Problem, Tiles>(problem, schedule, maps, gradients).run(flops);
  } else {
    raiseRegistersTo<232>();
    for (AttentionConsumer<Problem, Tiles> consumer(warpgroup - 1); consumer.startItem();)
      consume(consumer);
  }
}

} // namespace mw
