#include "sharding/Arrangement.h"

#include "sharding/AxisSets.h"

#include <algorithm>

namespace mw {

int64_t Arrangement::rankStride(const Split &split) const {
  int64_t stride = 1;
  for (const Split &other : splits)
    stride *= split.axis < other.axis ? other.axis.size : 1;
  return stride;
}

bool Arrangement::isIdentity() const {
  return outer == 1 && !isPadded(length, splits) &&
         std::ranges::is_sorted(splits, {}, &Split::axis) &&
         std::ranges::count(splits, Placement::Zigzag, &Split::placement) == 0;
}

/// The splits that `fine` has after those of `coarse`, or none if it does not begin with those. The
/// last of `coarse` may be the major part of a split of `fine`.
static Splits furtherSplits(const Splits &coarse, const Splits &fine) {
  auto [ours, theirs] = std::ranges::mismatch(coarse, fine);
  Splits further(theirs, fine.end());
  // The kernel that arranges tiles knows only the other placements.
  if (std::ranges::count(further, Placement::Cyclic, &Split::placement) > 0)
    return {};
  if (ours == coarse.end())
    return further;
  if (ours + 1 != coarse.end() || further.empty())
    return {};
  Split &whole = further.front();
  if (whole.axis.size % ours->axis.size != 0 ||
      whole.over(whole.axis.head(ours->axis.size)) != *ours)
    return {};
  whole.axis = whole.axis.tail(ours->axis.size);
  return further;
}

/// The arrangement of `tile` along the dimension that `other` shards further over the collective's
/// axes.
static std::optional<Arrangement> arrangementOf(const Collective &collective, const Layout &tile,
                                                const Layout &other) {
  if (tile.shape != other.shape)
    return std::nullopt;
  Shape local = tile.localShape();
  std::optional<Arrangement> found;
  int changed = 0;
  for (size_t dim = 0; dim < local.size(); ++dim) {
    const Splits &coarse = tile.sharding.dims[dim], &fine = other.sharding.dims[dim];
    changed += coarse != fine ? 1 : 0;
    Splits further = furtherSplits(coarse, fine);
    if (!further.empty() && unite(axesOf(further)) == unite(collective.axes) &&
        localSize(local[dim], further) == localSize(tile.shape[dim], fine))
      found = {elementCount(std::span(local).first(dim)), local[dim],
               elementCount(std::span(local).subspan(dim + 1)), further};
  }
  return changed == (collective.kind == CollectiveKind::AllToAll ? 2 : 1) ? found : std::nullopt;
}

std::optional<Arrangement> sourceArrangement(const Collective &collective) {
  if (collective.kind != CollectiveKind::ReduceScatter &&
      collective.kind != CollectiveKind::AllToAll)
    return std::nullopt;
  return arrangementOf(collective, collective.from, collective.to);
}

std::optional<Arrangement> targetArrangement(const Collective &collective) {
  if (collective.kind != CollectiveKind::AllGather && collective.kind != CollectiveKind::AllToAll)
    return std::nullopt;
  return arrangementOf(collective, collective.to, collective.from);
}

} // namespace mw
