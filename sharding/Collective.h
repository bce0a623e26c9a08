// A collective, described by the tensor's layouts before and after it. The planner prices this
// description and the runtime executes it, so the two cannot differ.
#pragma once

#include "sharding/Sharding.h"
#include "support/DType.h"

namespace mw {

enum class CollectiveKind : uint8_t {
  Slice,         ///< Each device keeps a part of what it has. Nothing is sent.
  AllGather,     ///< The last splits of one dimension are removed.
  AllToAll,      ///< The last splits of one dimension move to the end of another.
  AllReduce,     ///< Partial values are reduced.
  ReduceScatter, ///< Partial values are reduced, and their axes then shard a dimension.
  Exchange,      ///< Each device fetches what it lacks from a device that has it.
  Permute,       ///< Each device sends its tile to the next of its group: one hop of a ring.
};

/// "all-gather", "reduce-scatter" and so on.
inline std::string_view toString(CollectiveKind kind) {
  constexpr std::string_view kNames[] = {"slice",          "all-gather", "all-to-all", "all-reduce",
                                         "reduce-scatter", "exchange",   "permute"};
  return kNames[static_cast<size_t>(kind)];
}

struct Collective {
  CollectiveKind kind = CollectiveKind::Exchange;
  /// Data moves within `Mesh::group(device, axes)`.
  std::vector<Axis> axes;
  Layout from, to;
  /// An exchange may also shift: element i of `to` is element i + offsets of `from`, whose shape
  /// may then differ. Elements that have no source are left unwritten. Empty means no shift.
  /// A permute may have one offset, which is its `distance`.
  Shape offsets;

  /// How many places on in the group a permute sends each tile.
  int64_t distance() const { return offsets.empty() ? 1 : offsets.front(); }

  bool operator==(const Collective &) const = default;
};

/// The bytes of the larger of the collective's two tiles.
int64_t largerTileBytes(const Collective &collective, DType dtype);

/// What the busiest device sends. For n devices and a whole buffer of S bytes (the larger of the
/// two tiles, padding included) an all-reduce sends 2S(n-1)/n; an all-gather, a reduce-scatter and
/// an all-to-all S(n-1)/n; a permute S; and an exchange what other devices fetch from it.
int64_t sentBytes(const Mesh &mesh, const Collective &collective, DType dtype);

/// How many times a collective of this kind sends S(n-1)/n. Not for an exchange or a permute.
constexpr int passesOverBuffer(CollectiveKind kind) {
  if (kind == CollectiveKind::Slice)
    return 0;
  return kind == CollectiveKind::AllReduce ? 2 : 1;
}

} // namespace mw
