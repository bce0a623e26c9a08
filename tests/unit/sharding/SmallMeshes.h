// Every sharding of a small tensor on some small meshes.
#pragma once

#include "sharding/AxisSets.h"
#include "sharding/Indexing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

namespace mw {

/// All shardings of `rank` dimensions in which each of `parts` is unused, partial or a split.
inline std::set<Sharding> allShardings(size_t rank, const std::vector<Axis> &parts,
                                       const std::vector<Placement> &placements) {
  std::vector<Sharding> shardings{Sharding::replicated(rank)};
  for (Axis part : parts) {
    for (const Sharding &without : std::vector(shardings)) {
      shardings.emplace_back(without).partial.push_back(part);
      for (size_t dim = 0; dim < rank; ++dim) {
        for (size_t position = 0; position <= without.dims[dim].size(); ++position) {
          for (Placement placement : placements) {
            Splits &splits = shardings.emplace_back(without).dims[dim];
            splits.insert(splits.begin() + static_cast<ptrdiff_t>(position), {part, placement});
          }
        }
      }
    }
  }
  for (Sharding &sharding : shardings) {
    sharding.partial = unite(sharding.partial);
    for (Splits &splits : sharding.dims)
      splits = canonical(splits);
  }
  return {shardings.begin(), shardings.end()};
}

struct SmallMesh {
  std::string name;
  Mesh mesh;
  std::set<Sharding> shardings;
  std::vector<Shape> shapes;
};

inline void PrintTo(const SmallMesh &small, std::ostream *stream) { *stream << small.name; }

/// The shapes are one that divides, one that does not, and one smaller than the axes.
inline std::vector<SmallMesh> smallMeshes() {
  std::vector<Placement> plain{Placement::Contiguous}, both{plain[0], Placement::Zigzag};
  std::set<Sharding> ofSix = allShardings(2, {{0, 1, 2}, {0, 2, 3}}, plain);
  ofSix.merge(allShardings(2, {{0, 1, 3}, {0, 3, 2}}, plain));
  return {{"TwoByThree",
           Mesh({{"a", 2}, {"b", 3}}),
           allShardings(2, {{0, 1, 2}, {1, 1, 3}}, both),
           {{12, 12}, {5, 7}, {1, 2}}},
          {"HalvesOfFour",
           Mesh({{"a", 4}}),
           allShardings(2, {{0, 1, 2}, {0, 2, 2}}, both),
           {{8, 8}, {5, 7}, {2, 3}}},
          {"FactorsOfSix", Mesh({{"a", 6}}), ofSix, {{6, 6}, {7, 9}, {4, 1}}},
          {"FourByTwo",
           Mesh({{"a", 4}, {"b", 2}}),
           allShardings(2, {{0, 1, 2}, {0, 2, 2}, {1, 1, 2}}, plain),
           {{8, 8}, {3, 9}}},
          {"ThreeDimensions",
           Mesh({{"a", 2}, {"b", 2}}),
           allShardings(3, {{0, 1, 2}, {1, 1, 2}}, plain),
           {{4, 4, 4}, {3, 1, 5}, {2, 0, 2}}},
          {"Scalar",
           Mesh({{"a", 2}, {"b", 2}}),
           allShardings(0, {{0, 1, 2}, {1, 1, 2}}, plain),
           {Shape{}}}};
}

inline std::string describe(const Mesh &mesh, const Layout &from, const Layout &to) {
  return formatShape(from.shape) + " on " + mesh.str() + " from " + toString(from.sharding, mesh) +
         " to " + toString(to.sharding, mesh);
}

/// Calls `check(from, to)` for every pair of layouts that a reshard may join, until one fails.
template <typename Check>
void forEachPair(const SmallMesh &small, Check check) {
  for (const Shape &shape : small.shapes) {
    for (const Sharding &from : small.shardings) {
      for (const Sharding &to : small.shardings) {
        if (!std::ranges::all_of(to.partial, [&](Axis axis) { return covers(from.partial, axis); }))
          continue;
        check(Layout{shape, from}, Layout{shape, to});
        ASSERT_FALSE(testing::Test::HasFailure())
            << describe(small.mesh, {shape, from}, {shape, to});
      }
    }
  }
}

/// For each element of a device's tile, its place in the whole tensor, or -1 for padding.
inline std::vector<int64_t> globalOffsets(const Mesh &mesh, const Layout &layout, int64_t device) {
  std::vector<int64_t> offsets{0};
  for (size_t dim = 0; dim < layout.shape.size(); ++dim) {
    const Splits &splits = layout.sharding.dims[dim];
    int64_t size = layout.shape[dim], length = localSize(size, splits);
    std::vector<int64_t> deeper(offsets.size() * length);
    for (int64_t local = 0; local < length; ++local) {
      int64_t global = globalIndex(mesh, size, splits, device, local);
      for (size_t outer = 0; outer < offsets.size(); ++outer)
        deeper[outer * length + local] =
            offsets[outer] < 0 || global == size ? -1 : offsets[outer] * size + global;
    }
    offsets = std::move(deeper);
  }
  return offsets;
}

} // namespace mw
