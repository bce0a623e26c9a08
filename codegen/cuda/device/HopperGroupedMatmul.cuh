// Grouped matmuls on sm_90a. TMA cannot gather rows, so the whole producer warpgroup copies them
// into swizzled tiles, and each consumer multiplies 64 of the tile's 128 rows.
#pragma once

#include "Channel.cuh"
#include "GroupedMatmul.cuh"

namespace mw {

/// An operand keeps the order that it has in global memory, and wgmma transposes it if need be.
template <typename T, i32 Lines, i32 Terms, bool AlongTerms>
struct GroupedStage : SwizzledTile<T, AlongTerms ? Lines : Terms, AlongTerms ? Terms : Lines> {
  template <typename Operand>
  using Copier = OperandCopier<T, Operand, Lines, Terms, kWarpgroupSize, AlongTerms, true>;

  __device__ auto linesByTerms() const { return this->template operand<!AlongTerms>(); }
};

template <typename Tiles, i32 Stages, i32 SharedBytes, typename Problem>
__device__ void hopperGroupedMatmul(const Problem &problem, u64 *flops) {
  using Tile = GroupedTile<Problem, Tiles>;
  using Element = typename Problem::Element;
  using Left = GroupedStage<Element, Tiles::kRows, Tiles::kTerms, Problem::kLeftAlongTerms>;
  using Right = GroupedStage<Element, Tiles::kColumns, Tiles::kTerms, Problem::kRightAlongTerms>;
  struct Storage {
    Left lefts[Stages];
    Right rights[Stages];
    Channel<Stages> channel;
  };
  static_assert(sizeof(Storage) <= SharedBytes && Tiles::kRows == kConsumers * kWarpgroupLines);

  const Tile tile(problem, flops);
  if (tile.rows == 0)
    return;
  Storage &shared = sharedStorage<Storage>();
  if (threadIdx.x == 0)
    shared.channel.initialise(kWarpgroupSize);
  publishChannels();

  const i32 warpgroup = warpgroupInBlock();
  if (warpgroup == 0) {
    if (tile.terms == 0)
      return;
    const typename Left::template Copier<GroupedOperand<Tile, true>> left({tile});
    const typename Right::template Copier<GroupedOperand<Tile, false>> right({tile});
    Sender<Stages> sender(shared.channel);
#pragma unroll 1
    for (i32 first = 0; first < tile.terms; first += Tiles::kTerms) {
      const u32 stage = sender.acquire();
      left.fetch(first, shared.lefts[stage]);
      right.fetch(first, shared.rights[stage]);
      sender.sendCopies();
    }
    return waitForCopies();
  }

  const i32 firstRow = (warpgroup - 1) * kWarpgroupLines;
  WarpMatrix<16, Tiles::kColumns> sums;
  Receiver<Stages> receiver(shared.channel);
  // One step's product runs on while the next is started.
#pragma unroll 1
  for (i32 first = 0, earlier = 0; first < tile.terms; first += Tiles::kTerms) {
    const u32 stage = receiver.receive();
    fenceAsyncProxy();
    startProduct<Tiles::kTerms, true>(sums, shared.lefts[stage].linesByTerms().from(firstRow),
                                      shared.rights[stage].linesByTerms());
    finishProducts<1>();
    if (first > 0)
      receiver.release(earlier);
    earlier = stage;
  }
  finishProducts<0>(sums);
  storeSums(tile, sums, firstRow + 16 * warpInWarpgroup(), 0);
}

} // namespace mw
