#include "sharding/Tile.h"

#include <algorithm>

namespace mw {

/// Appends what `runs` hold at the local indices from `first` on, moved to start at `local`.
static void appendChunk(Runs &result, const Runs &runs, int64_t first, int64_t count,
                        int64_t local) {
  for (const Run &run : runs) {
    int64_t begin = std::max(run.local, first);
    int64_t end = std::min(run.local + run.length, first + count);
    if (begin < end)
      result.push_back({local + begin - first, run.global + begin - run.local, end - begin});
  }
}

Runs runsOf(const Mesh &mesh, int64_t size, std::span<const Split> splits, int64_t device) {
  if (size == 0)
    return {};
  Runs runs{{0, 0, size}};
  for (const Split &split : splits) {
    int64_t shardSize = split.shardSize(size), place = mesh.coordinate(device, split.axis);
    Runs kept;
    if (split.placement == Placement::Zigzag) {
      int64_t chunk = shardSize / 2, mirror = 2 * split.axis.size - 1 - place;
      appendChunk(kept, runs, place * chunk, chunk, 0);
      appendChunk(kept, runs, mirror * chunk, chunk, chunk);
    } else {
      int64_t chunk = shardSize / split.rounds;
      for (int64_t round = 0; round < split.rounds; ++round)
        appendChunk(kept, runs, (round * split.axis.size + place) * chunk, chunk, round * chunk);
    }
    runs = std::move(kept);
    size = shardSize;
  }
  return runs;
}

/// Calls `visit(left local, right local, length)` for what each two runs have in common, in order.
template <typename Visitor>
static void forEachCommon(const Runs &left, const Runs &right, Visitor visit) {
  for (const Run &a : left) {
    for (const Run &b : right) {
      int64_t begin = std::max(a.global, b.global);
      int64_t end = std::min(a.global + a.length, b.global + b.length);
      if (begin < end)
        visit(a.local + begin - a.global, b.local + begin - b.global, end - begin);
    }
  }
}

Runs window(const Runs &runs, int64_t first, int64_t count) {
  Runs result;
  forEachCommon(runs, {{0, first, count}}, [&](int64_t local, int64_t global, int64_t length) {
    result.push_back({local, global, length});
  });
  return result;
}

int64_t totalLength(const Runs &runs) {
  int64_t total = 0;
  for (const Run &run : runs)
    total += run.length;
  return total;
}

int64_t commonLength(const Runs &left, const Runs &right) {
  int64_t total = 0;
  forEachCommon(left, right, [&](int64_t, int64_t, int64_t length) { total += length; });
  return total;
}

Tile Tile::of(const Mesh &mesh, const Layout &layout, int64_t device) {
  Tile tile{layout.localShape(), {}};
  for (size_t dim = 0; dim < layout.shape.size(); ++dim)
    tile.dims.push_back(runsOf(mesh, layout.shape[dim], layout.sharding.dims[dim], device));
  return tile;
}

Tile Tile::whole(const Shape &shape) {
  return of(Mesh(), {shape, Sharding::replicated(shape.size())}, 0);
}

Intersection::Intersection(const Tile &source, const Tile &target) {
  dims.push_back({{{0, 0, 1}}, 1, 1, 1});
  int64_t sourceStride = 1, targetStride = 1;
  for (size_t dim = source.dims.size(); dim-- > 0;) {
    // With no padding and nothing left out so far, this dimension extends the inner one.
    bool folds = dims.size() == 1 && elements == sourceStride && elements == targetStride;
    int64_t scale = folds ? elements : 1, common = 0;
    std::vector<Segment> segments;
    forEachCommon(source.dims[dim], target.dims[dim], [&](int64_t from, int64_t to, int64_t count) {
      segments.push_back({from * scale, to * scale, count * scale});
      common += count;
    });
    if (folds)
      dims.back().segments = std::move(segments);
    else
      dims.push_back({std::move(segments), sourceStride, targetStride, elements});
    elements *= common;
    sourceStride *= source.shape[dim];
    targetStride *= target.shape[dim];
  }
}

int64_t Intersection::countBefore(int64_t offset) const {
  if (elements == 0)
    return 0;
  int64_t count = 0;
  for (auto dim = dims.rbegin(); dim != dims.rend(); ++dim) {
    int64_t index = offset / dim->targetStride;
    bool held = false;
    for (const Segment &segment : dim->segments) {
      count += std::clamp<int64_t>(index - segment.target, 0, segment.length) * dim->innerSize;
      held |= index >= segment.target && index < segment.target + segment.length;
    }
    if (!held)
      break;
    offset %= dim->targetStride;
  }
  return count;
}

void Intersection::forEachContiguous(int64_t first, int64_t count, const Visitor &visit) const {
  if (count > 0)
    walk(dims.size() - 1, 0, 0, first, first + count, visit);
}

/// `first` and `last` count from the first element under the outer indices, and may be out of
/// range.
void Intersection::walk(size_t dim, int64_t source, int64_t target, int64_t first, int64_t last,
                        const Visitor &visit) const {
  const auto &[segments, sourceStride, targetStride, innerSize] = dims[dim];
  for (const Segment &segment : segments) {
    if (last <= 0)
      return;
    int64_t span = segment.length * innerSize;
    int64_t begin = std::max<int64_t>(first, 0), end = std::min(last, span);
    if (dim == 0 && begin < end) {
      visit(source + segment.source + begin, target + segment.target + begin, end - begin);
    } else if (begin < end) {
      for (int64_t index = begin / innerSize; index * innerSize < end; ++index)
        walk(dim - 1, source + (segment.source + index) * sourceStride,
             target + (segment.target + index) * targetStride, first - index * innerSize,
             last - index * innerSize, visit);
    }
    first -= span;
    last -= span;
  }
}

} // namespace mw
