// Which elements a device holds, and which of them two tiles have in common.
#pragma once

#include "sharding/Sharding.h"

#include <functional>

namespace mw {

/// Consecutive elements of a dimension that are also consecutive on the device.
struct Run {
  int64_t local, global, length;

  bool operator==(const Run &) const = default;
};

/// In rising order, both local and global. No run is empty, and padding is in none.
using Runs = std::vector<Run>;

/// `device`'s local shard of a dimension: the map of Indexing.h, as runs.
Runs runsOf(const Mesh &mesh, int64_t size, std::span<const Split> splits, int64_t device);

/// The same runs, numbered from global element `first` and limited to `count` elements.
Runs window(const Runs &runs, int64_t first, int64_t count);

int64_t totalLength(const Runs &runs);
/// The number of global elements that are in both.
int64_t commonLength(const Runs &left, const Runs &right);

/// A dense row-major buffer that holds the product of each dimension's runs.
struct Tile {
  Shape shape; ///< Of the buffer, padding included.
  std::vector<Runs> dims;

  static Tile of(const Mesh &mesh, const Layout &layout, int64_t device);
  /// All of a tensor.
  static Tile whole(const Shape &shape);
};

/// The elements that two tiles both hold, numbered in row-major order.
class Intersection {
public:
  Intersection(const Tile &source, const Tile &target);

  int64_t size() const { return elements; }

  /// How many of the elements come before `offset` in the target's buffer.
  int64_t countBefore(int64_t offset) const;

  /// Takes a range of elements that is contiguous in both buffers: its two offsets and its length.
  using Visitor = std::function<void(int64_t source, int64_t target, int64_t length)>;

  /// Visits `count` of the elements, from number `first` on, in order.
  void forEachContiguous(int64_t first, int64_t count, const Visitor &visit) const;

  struct Segment {
    int64_t source, target, length;
  };
  struct Dimension {
    std::vector<Segment> segments;
    int64_t sourceStride, targetStride;
    int64_t innerSize; ///< The common elements under each index of this dimension.
  };
  /// Innermost first.
  const std::vector<Dimension> &dimensions() const { return dims; }

private:
  void walk(size_t dim, int64_t source, int64_t target, int64_t first, int64_t last,
            const Visitor &visit) const;

  /// Innermost first. The inner dimensions that both tiles hold alike are folded into one.
  std::vector<Dimension> dims;
  int64_t elements = 1;
};

} // namespace mw
