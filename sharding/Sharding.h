// How a tensor is sharded over a mesh.
#pragma once

#include "sharding/Mesh.h"
#include "support/Shape.h"

namespace mw {

/// Which elements of a dimension each of an axis's n devices takes.
enum class Placement : uint8_t {
  Contiguous, ///< Device i takes chunk i of n.
  Zigzag,     ///< Device i takes chunks i and 2n-1-i of 2n, which evens out causal work.
  Cyclic,     ///< Device i takes chunks i, n+i, 2n+i and so on, as interleaved stages take layers.
};

/// The reduction that turns partial values into the full value.
enum class Combiner : uint8_t { Sum, Max, Min };

/// The sharding of a dimension across one axis.
struct Split {
  static constexpr int64_t kMostRounds = 64;

  Axis axis;
  Placement placement = Placement::Contiguous;
  /// The chunks that each device takes under a cyclic placement.
  int64_t rounds = 1;

  auto operator<=>(const Split &) const = default;

  /// The same placement over another axis.
  Split over(Axis other) const { return {other, placement, rounds}; }
  int64_t chunksOfDevice() const { return placement == Placement::Zigzag ? 2 : rounds; }
  /// The size of each device's local shard of `size` elements, padding included.
  int64_t shardSize(int64_t size) const {
    return chunksOfDevice() * ceilDiv(size, chunksOfDevice() * axis.size);
  }
};

/// The splits of one dimension, major first. Each divides the local shard that the one before it
/// left, and pads it at the end if it does not divide: 5 elements over [a=2, b=2] are 3 + 2, and
/// then (2 + 1) + (2 + 0). So an all-gather over its own axis always undoes the last split.
using Splits = std::vector<Split>;

std::vector<Axis> axesOf(const Splits &splits);
/// Contiguous splits over these axes, in canonical form.
Splits splitsOver(const std::vector<Axis> &axes);

/// The size of each device's local shard of a dimension, padding included.
int64_t localSize(int64_t size, const Splits &splits);

/// Whether some device holds padding along the dimension.
bool isPadded(int64_t size, const Splits &splits);

/// Every local shard, with its padding, is a few *runs* of consecutive indices: one if it is
/// contiguous, and else one for each chunk. This is their common length. It is 0 where padding that
/// is added after such a split leaves no such runs.
int64_t runLength(int64_t size, const Splits &splits);

/// Whether all padding comes after the dimension's last element.
bool isPaddedOnlyAtEnd(int64_t size, const Splits &splits);

/// Drops axes of one device, and joins neighbouring parts of an axis that have one placement.
/// Shardings are always held in this form, so that they can be compared with `==`.
Splits canonical(const Splits &splits);

struct Sharding {
  std::vector<Splits> dims;
  /// The axes, in order, over which devices hold partial values that have yet to be reduced.
  std::vector<Axis> partial;
  Combiner combiner = Combiner::Sum; ///< `Sum` unless the value is partial.

  auto operator<=>(const Sharding &) const = default;

  static Sharding replicated(size_t rank) { return {std::vector<Splits>(rank), {}}; }

  /// Every axis that shards a dimension or over which the value is partial.
  std::vector<Axis> usedAxes() const;
  /// Whether `axis` conflicts with none of those.
  bool isFree(Axis axis) const;
  /// Makes the value partial over `axes`, which may come in any order and in parts.
  void setPartial(std::vector<Axis> axes, Combiner how);
  /// The same sharding, with the partial values reduced.
  Sharding reduced() const { return {dims, {}}; }
};

/// "sp zigzag, tp".
std::string toString(const Splits &splits, const Mesh &mesh);
/// "[dp], [sp zigzag, tp], [] partial sum [fsdp]".
std::string toString(const Sharding &sharding, const Mesh &mesh);
std::string_view toString(Combiner combiner);

/// A tensor's global shape with its sharding. Each device holds its local shard in a dense
/// row-major buffer of `localShape()`, called its *tile*, whose padding may hold anything, NaN
/// included.
struct Layout {
  Shape shape;
  Sharding sharding;

  auto operator<=>(const Layout &) const = default;

  Shape localShape() const;
};

} // namespace mw
