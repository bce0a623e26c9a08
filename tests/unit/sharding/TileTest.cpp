// Tiles and their intersections, against the element-by-element map of Indexing.h.
#include "sharding/Tile.h"

#include "tests/unit/sharding/SmallMeshes.h"

#include <map>

namespace mw {
namespace {

void checkRuns(const Mesh &mesh, int64_t size, const Splits &splits, int64_t device) {
  std::vector<int64_t> globals(localSize(size, splits), size), locals(size, -1);
  for (const Run &run : runsOf(mesh, size, splits, device)) {
    EXPECT_GT(run.length, 0);
    for (int64_t step = 0; step < run.length; ++step) {
      globals.at(run.local + step) = run.global + step;
      locals.at(run.global + step) = run.local + step;
    }
  }
  for (int64_t local = 0; local < std::ssize(globals); ++local)
    EXPECT_EQ(globals[local], globalIndex(mesh, size, splits, device, local));
  for (int64_t global = 0; global < size; ++global)
    EXPECT_EQ(locals[global], localIndex(mesh, size, splits, device, global));
}

TEST(Tile, RunsAgreeWithIndexing) {
  Mesh mesh({{"a", 4}, {"b", 3}});
  for (const Sharding &sharding : allShardings(1, {{0, 1, 2}, {0, 2, 2}, {1, 1, 3}},
                                               {Placement::Contiguous, Placement::Zigzag})) {
    for (int64_t size : {0, 1, 2, 5, 11, 12, 25, 48}) {
      for (int64_t device = 0; device < mesh.deviceCount(); ++device)
        checkRuns(mesh, size, sharding.dims[0], device);
      ASSERT_FALSE(HasFailure()) << size << " over " << toString(sharding, mesh);
    }
  }
}

TEST(Tile, ZigzagPairsTheFirstTokensWithTheLast) {
  EXPECT_EQ(runsOf(Mesh({{"sp", 2}}), 8, Splits{{{0, 1, 2}, Placement::Zigzag}}, 0),
            (Runs{{0, 0, 2}, {2, 6, 2}}));
}

/// Offsets in the source's buffer and in the target's.
using OffsetPairs = std::vector<std::pair<int64_t, int64_t>>;

OffsetPairs commonOffsets(const std::vector<int64_t> &source, const std::vector<int64_t> &target) {
  OffsetPairs pairs;
  for (int64_t from = 0; from < std::ssize(source); ++from)
    if (auto to = std::ranges::find(target, source[from]); source[from] >= 0 && to != target.end())
      pairs.emplace_back(from, to - target.begin());
  return pairs;
}

TEST(Intersection, VisitsTheCommonElementsInOrderAndInAnyRanges) {
  SmallMesh small = smallMeshes().front();
  small.shapes = {{5, 7}, {4, 6}};
  const Mesh &mesh = small.mesh;
  forEachPair(small, [&](const Layout &from, const Layout &to) {
    OffsetPairs visited;
    Intersection common(Tile::of(mesh, from, 1), Tile::of(mesh, to, 4));
    for (int64_t first = 0; first < common.size(); first += 5)
      common.forEachContiguous(first, std::min<int64_t>(5, common.size() - first),
                               [&](int64_t source, int64_t target, int64_t length) {
                                 for (int64_t step = 0; step < length; ++step)
                                   visited.emplace_back(source + step, target + step);
                               });
    ASSERT_EQ(visited, commonOffsets(globalOffsets(mesh, from, 1), globalOffsets(mesh, to, 4)));
    for (int64_t number = 0; number < common.size(); ++number) {
      EXPECT_EQ(common.countBefore(visited[number].second), number);
      EXPECT_EQ(common.countBefore(visited[number].second + 1), number + 1);
    }
  });
}

TEST(Intersection, JoinsWholeRowsIntoOneStretchPast32Bits) {
  Layout layout{{1 << 20, 1 << 10, 1 << 10}, {{{{{0, 1, 2}}}, {}, {}}}};
  Intersection common(Tile::whole(layout.shape), Tile::of(Mesh({{"a", 2}}), layout, 1));
  std::vector<Shape> stretches;
  common.forEachContiguous(0, common.size(), [&](int64_t source, int64_t target, int64_t length) {
    stretches.push_back({source, target, length});
  });
  EXPECT_EQ(stretches, (std::vector<Shape>{{int64_t{1} << 39, 0, int64_t{1} << 39}}));
}

} // namespace
} // namespace mw
