#include "sharding/Arrangement.h"

#include "sharding/CollectiveAlgorithm.h"
#include "sharding/Reshard.h"
#include "tests/unit/sharding/SmallMeshes.h"

#include <numeric>

namespace mw {
namespace {

/// For each element of the flat buffer, its offset in the tile, or -1 for padding.
std::vector<int64_t> flatOrder(const Mesh &mesh, const Arrangement &arrangement,
                               std::span<const int64_t> members) {
  Layout layout{{arrangement.outer, arrangement.length, arrangement.inner},
                {{{}, arrangement.splits, {}}}};
  std::vector<int64_t> order;
  for (int64_t member : members)
    std::ranges::copy(globalOffsets(mesh, layout, member), std::back_inserter(order));
  return order;
}

/// The blocks that `device` holds in its flat buffer, as offsets in the whole tensor.
std::vector<int64_t> flatBuffer(const Mesh &mesh, const Layout &layout,
                                const Arrangement &arrangement, std::span<const int64_t> members,
                                int64_t device) {
  std::vector<int64_t> tile = globalOffsets(mesh, layout, device),
                       flat = flatOrder(mesh, arrangement, members);
  std::vector<int64_t> identity(tile.size());
  std::iota(identity.begin(), identity.end(), 0);
  EXPECT_TRUE(!arrangement.isIdentity() || flat == identity);
  for (int64_t &offset : flat)
    offset = offset < 0 ? -1 : tile[offset];
  return flat;
}

/// The block that one member sends must be the block that the other expects.
void checkBlocks(const Mesh &mesh, const Collective &collective) {
  ASSERT_TRUE(canRun(CollectiveAlgorithm::Library, collective, DType::F32));
  int64_t last = mesh.deviceCount() - 1;
  std::vector<int64_t> members = mesh.group(last, unite(collective.axes));
  auto blockOf = [&](const Layout &layout, const std::optional<Arrangement> &arrangement,
                     int64_t device, int64_t peer) {
    if (!arrangement)
      return globalOffsets(mesh, layout, device);
    int64_t rank = 0, size = arrangement->blockSize();
    for (const Split &split : arrangement->splits)
      rank += mesh.coordinate(peer, split.axis) * arrangement->rankStride(split);
    std::vector<int64_t> flat = flatBuffer(mesh, layout, *arrangement, members, device);
    return std::vector(flat.begin() + rank * size, flat.begin() + (rank + 1) * size);
  };
  for (int64_t receiver : members)
    EXPECT_EQ(blockOf(collective.from, sourceArrangement(collective), members.front(), receiver),
              blockOf(collective.to, targetArrangement(collective), receiver, members.front()));
}

TEST(Arrangement, LetsTheLibraryRunEveryNamedCollectiveThatIsPlanned) {
  for (const SmallMesh &small : smallMeshes()) {
    std::set<std::pair<Layout, Layout>> seen;
    forEachPair(small, [&](const Layout &from, const Layout &to) {
      for (const Collective &step : planReshard(small.mesh, from.shape, from.sharding, to.sharding))
        if ((step.kind == CollectiveKind::AllGather || step.kind == CollectiveKind::AllToAll ||
             step.kind == CollectiveKind::ReduceScatter) &&
            seen.emplace(step.from, step.to).second)
          checkBlocks(small.mesh, step);
    });
  }
}

TEST(CollectiveAlgorithm, LeavesToTheLibraryOnlyWhatItGetsRight) {
  using enum CollectiveAlgorithm;
  std::vector<Axis> axes{{0, 1, 8}};
  auto allReduce = [&](int64_t size, DType dtype, Combiner how,
                       CollectiveMode mode = CollectiveMode::Native) {
    return chooseAlgorithm(
        {CollectiveKind::AllReduce, axes, {{size}, {{{}}, axes, how}}, {{size}, {{{}}}}}, dtype,
        mode);
  };
  EXPECT_EQ(allReduce(64, DType::BF16, Combiner::Sum), Library);
  EXPECT_EQ(allReduce(64, DType::I32, Combiner::Max), Library);
  EXPECT_EQ(allReduce(64, DType::I16, Combiner::Sum), GatherAndReduce);
  EXPECT_EQ(allReduce(64, DType::F32, Combiner::Max), GatherAndReduce);
  EXPECT_EQ(allReduce(1 << 24, DType::F32, Combiner::Max), PointToPoint);
  EXPECT_EQ(allReduce(64, DType::BF16, Combiner::Sum, CollectiveMode::Ordered), PointToPoint);
}

} // namespace
} // namespace mw
