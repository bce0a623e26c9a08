// A shortest-path search from one sharding to another.
//
// One exchange does any reshard that needs no reduction, and sends close to the minimum, so a
// detour never pays. The search therefore only removes splits that the target lacks, and adds those
// that it needs next. The exception is a partial value: a split that shrinks the tile before or
// during the reduction may save more than the final exchange costs.
#include "sharding/Reshard.h"

#include "sharding/AxisSets.h"
#include "sharding/Exchange.h"

#include <algorithm>
#include <cassert>
#include <deque>
#include <limits>

namespace mw {

/// Libraries tune the named collectives, so an exchange must send clearly less to be chosen.
constexpr double kExchangePenalty = 1.25;

/// Whether sharding `size` elements by `head` and then by `tail`, the next part of the same axis,
/// puts them where one split over both does. With padding it may not: 5 over 4 devices are 2 + 2 +
/// 1 + 0, but over 2 x 2 they are (2 + 1) + (2 + 0).
static bool nests(int64_t size, Split head, Split tail) {
  return head.shardSize(size) == tail.axis.size * tail.shardSize(head.shardSize(size));
}

/// Whether `canonical(splits)` puts the elements where `splits` do.
static bool survivesJoining(int64_t size, const Splits &splits) {
  for (size_t index = 0; index < splits.size();) {
    Split joined = splits[index++];
    for (; index < splits.size(); ++index) {
      Split next = splits[index];
      if (next.over(joined.axis) != joined || next.axis.index != joined.axis.index ||
          next.axis.major != joined.axis.major * joined.axis.size)
        break;
      if (!nests(size, joined, next))
        return false;
      joined.axis.size *= next.axis.size;
    }
    size = joined.shardSize(size);
  }
  return true;
}

/// The same splits, divided into sub-axes at the boundaries of `others` wherever the parts nest.
static Splits refine(int64_t size, const Splits &splits, std::span<const Axis> others) {
  Splits parts;
  for (Split split : splits) {
    std::vector<int64_t> bounds;
    for (Axis other : others)
      if (other.index == split.axis.index)
        bounds.insert(bounds.end(), {other.major, other.major * other.size});
    std::ranges::sort(bounds);
    for (int64_t bound : bounds) {
      int64_t headSize = bound / split.axis.major;
      if (bound % split.axis.major != 0 || headSize == 1 || headSize >= split.axis.size ||
          split.axis.size % headSize != 0)
        continue;
      Split head = split.over(split.axis.head(headSize));
      Split tail = split.over(split.axis.tail(headSize));
      if (!nests(size, head, tail))
        continue;
      parts.push_back(head);
      size = head.shardSize(size);
      split = tail;
    }
    parts.push_back(split);
    size = split.shardSize(size);
  }
  return parts;
}

static Sharding refine(const Shape &shape, const Sharding &sharding, const Sharding &other) {
  Sharding refined{{}, unite(sharding.partial), sharding.combiner};
  std::vector<Axis> others = other.usedAxes();
  for (size_t dim = 0; dim < shape.size(); ++dim)
    refined.dims.push_back(refine(shape[dim], sharding.dims[dim], others));
  return refined;
}

namespace {

struct Cost {
  double elements = 0;
  int steps = 0;

  /// Costs that differ only by rounding count as equal.
  bool operator<(const Cost &other) const {
    if (std::max(elements, other.elements) > std::min(elements, other.elements) * (1 + 1e-9))
      return elements < other.elements;
    return steps < other.steps;
  }
};

/// A sharding, with the cheapest known path to it.
struct SearchNode {
  Sharding sharding;
  int64_t tile = 0;
  Cost cost;
  const SearchNode *previous = nullptr;
  CollectiveKind kind = CollectiveKind::Slice;
  std::vector<Axis> axes;
  bool expanded = false;
};

class ReshardPlanner {
public:
  ReshardPlanner(const Mesh &mesh, const Shape &shape, const Sharding &from, const Sharding &to)
      : mesh(mesh), shape(shape), from(from), to(to), goal(refine(shape, to, from)),
        maxTile(std::max(tileSize(from), tileSize(to))) {
    nodes.push_back({refine(shape, from, to), tileSize(from)});
  }

  std::vector<Collective> plan();

private:
  int64_t tileSize(const Sharding &sharding) const;
  /// The axes over which `sharding` is partial and the goal is not.
  std::vector<Axis> uncombined(const Sharding &sharding) const {
    return subtract(sharding.partial, goal.partial);
  }
  /// The splits that the goal adds to a dimension. Empty while the dimension has splits that the
  /// goal lacks.
  std::span<const Split> missingSplits(const Sharding &sharding, size_t dim) const;

  void offer(const SearchNode &node, CollectiveKind kind, std::vector<Axis> axes, Sharding next);
  void offerSplits(const SearchNode &node, CollectiveKind kind, Sharding next, size_t dim,
                   std::span<const Split> added);
  void offerSlice(const SearchNode &node);
  void offerGathers(const SearchNode &node, size_t dim);
  void offerReductions(const SearchNode &node);
  const SearchNode *searchNamedPath();

  Layout layoutOf(const SearchNode &node) const;
  std::vector<Collective> stepsTo(const SearchNode &last) const;

  const Mesh &mesh;
  const Shape &shape;
  const Sharding &from, &to;
  Sharding goal;
  int64_t maxTile;
  std::deque<SearchNode> nodes;
};

} // namespace

int64_t ReshardPlanner::tileSize(const Sharding &sharding) const {
  int64_t size = 1;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    size *= localSize(shape[dim], sharding.dims[dim]);
  return size;
}

std::span<const Split> ReshardPlanner::missingSplits(const Sharding &sharding, size_t dim) const {
  auto [ours, wanted] = std::ranges::mismatch(sharding.dims[dim], goal.dims[dim]);
  if (ours != sharding.dims[dim].end())
    return {};
  return {wanted, goal.dims[dim].end()};
}

void ReshardPlanner::offer(const SearchNode &node, CollectiveKind kind, std::vector<Axis> axes,
                           Sharding next) {
  int64_t tile = tileSize(next);
  if (tile > maxTile)
    return;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (!survivesJoining(shape[dim], next.dims[dim]))
      return;
  if (kind == CollectiveKind::AllReduce || kind == CollectiveKind::ReduceScatter)
    next.partial = subtract(next.partial, axes);
  if (next.partial.empty())
    next.combiner = Combiner::Sum;

  auto buffers = static_cast<double>(passesOverBuffer(kind) * std::max(node.tile, tile));
  double sent = buffers - buffers / static_cast<double>(groupSize(axes));
  Cost cost{node.cost.elements + sent, node.cost.steps + 1};
  auto known = std::ranges::find(nodes, next, &SearchNode::sharding);
  if (known == nodes.end())
    nodes.push_back({std::move(next), tile, cost, &node, kind, std::move(axes)});
  else if (!known->expanded && cost < known->cost)
    *known = {std::move(next), tile, cost, &node, kind, std::move(axes)};
}

/// Offers the step that ends by adding `added` to a dimension of `next`.
void ReshardPlanner::offerSplits(const SearchNode &node, CollectiveKind kind, Sharding next,
                                 size_t dim, std::span<const Split> added) {
  if (added.empty())
    return;
  next.dims[dim].insert(next.dims[dim].end(), added.begin(), added.end());
  offer(node, kind, axesOf({added.begin(), added.end()}), std::move(next));
}

/// One slice adds all the missing splits whose axes are free.
void ReshardPlanner::offerSlice(const SearchNode &node) {
  Sharding next = node.sharding;
  std::vector<Axis> used = next.usedAxes(), axes;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    for (const Split &split : missingSplits(node.sharding, dim)) {
      if (conflicts(used, split.axis))
        break;
      next.dims[dim].push_back(split);
      axes.push_back(split.axis);
    }
  }
  if (!axes.empty())
    offer(node, CollectiveKind::Slice, std::move(axes), std::move(next));
}

/// Removes trailing splits that the goal lacks by an all-gather, or moves them by an all-to-all to
/// a dimension that needs them.
void ReshardPlanner::offerGathers(const SearchNode &node, size_t dim) {
  const Splits &splits = node.sharding.dims[dim];
  auto unwanted = std::ranges::mismatch(splits, goal.dims[dim]).in1;
  for (auto first = unwanted; first != splits.end(); ++first) {
    std::vector<Axis> axes = axesOf({first, splits.end()});
    Sharding next = node.sharding;
    next.dims[dim].resize(first - splits.begin());
    for (size_t other = 0; other < shape.size(); ++other) {
      std::span<const Split> added = missingSplits(node.sharding, other);
      added = added.first(std::min(added.size(), axes.size()));
      if (std::ranges::equal(added, axes, {}, &Split::axis))
        offerSplits(node, CollectiveKind::AllToAll, next, other, added);
    }
    offer(node, CollectiveKind::AllGather, std::move(axes), std::move(next));
  }
}

void ReshardPlanner::offerReductions(const SearchNode &node) {
  const Sharding &sharding = node.sharding;
  std::vector<Axis> pending = uncombined(sharding);
  if (pending.empty())
    return;
  offer(node, CollectiveKind::AllReduce, pending, sharding);

  Splits pendingSplits, freeSplits;
  for (Axis axis : pending)
    pendingSplits.push_back({axis});
  std::vector<Axis> used = sharding.usedAxes();
  for (const Splits &splits : goal.dims)
    for (const Split &split : splits)
      if (!conflicts(used, split.axis))
        freeSplits.push_back(split);

  for (size_t dim = 0; dim < shape.size(); ++dim) {
    std::span<const Split> missing = missingSplits(sharding, dim);
    auto end =
        std::ranges::find_if(missing, [&](Split split) { return !covers(pending, split.axis); });
    offerSplits(node, CollectiveKind::ReduceScatter, sharding, dim, {missing.begin(), end});
    if (shape[dim] == 1)
      continue;
    offerSplits(node, CollectiveKind::ReduceScatter, sharding, dim, pendingSplits);
    offerSplits(node, CollectiveKind::Slice, sharding, dim, freeSplits);
  }
}

/// Dijkstra's search. Returns the goal's node, or null if only an exchange reaches it.
const SearchNode *ReshardPlanner::searchNamedPath() {
  while (true) {
    SearchNode *nearest = nullptr;
    for (SearchNode &node : nodes)
      if (!node.expanded && (!nearest || node.cost < nearest->cost))
        nearest = &node;
    if (!nearest || nearest->sharding == goal)
      return nearest;
    nearest->expanded = true;
    offerSlice(*nearest);
    offerReductions(*nearest);
    for (size_t dim = 0; dim < shape.size(); ++dim)
      offerGathers(*nearest, dim);
  }
}

Layout ReshardPlanner::layoutOf(const SearchNode &node) const {
  if (!node.previous)
    return {shape, from};
  if (node.sharding == goal)
    return {shape, to};
  Layout layout{shape, node.sharding};
  for (Splits &splits : layout.sharding.dims)
    splits = canonical(splits);
  return layout;
}

std::vector<Collective> ReshardPlanner::stepsTo(const SearchNode &last) const {
  std::vector<Collective> steps;
  for (const SearchNode *node = &last; node->previous; node = node->previous)
    steps.push_back(
        {node->kind, axesOf(splitsOver(node->axes)), layoutOf(*node->previous), layoutOf(*node)});
  std::ranges::reverse(steps);
  return steps;
}

std::vector<Collective> ReshardPlanner::plan() {
  if (nodes.front().sharding == goal) // The two differ only in how they list partial axes.
    return {{CollectiveKind::Slice, {}, {shape, from}, {shape, to}}};

  const SearchNode *last = searchNamedPath();
  Cost best = last ? last->cost : Cost{std::numeric_limits<double>::infinity()};
  std::optional<Collective> closing;
  for (const SearchNode &node : nodes) {
    // An exchange is tried from each node at which the last reduction has just ended.
    if (!node.expanded || !uncombined(node.sharding).empty() ||
        (node.previous && uncombined(node.previous->sharding).empty()))
      continue;
    Collective exchange = makeExchange(layoutOf(node), {shape, to});
    auto costOver = [&](int64_t maxTiles) {
      auto sent = static_cast<double>(exchangedElements(mesh, exchange, maxTiles));
      return Cost{node.cost.elements + kExchangePenalty * sent, node.cost.steps + 1};
    };
    if (!(costOver(1) < best))
      continue;
    if (Cost cost = costOver(Mesh::kMaxDevices); cost < best) {
      best = cost;
      last = &node;
      closing = std::move(exchange);
    }
  }

  assert(last && "an all-reduce and an exchange reach any sharding");
  std::vector<Collective> steps = stepsTo(*last);
  if (closing)
    steps.push_back(std::move(*closing));
  return steps;
}

std::vector<Collective> planReshard(const Mesh &mesh, const Shape &shape, const Sharding &from,
                                    const Sharding &to) {
  if (from == to)
    return {};
  return ReshardPlanner(mesh, shape, from, to).plan();
}

int64_t reshardBytes(const Mesh &mesh, const Shape &shape, DType dtype, const Sharding &from,
                     const Sharding &to) {
  int64_t bytes = 0;
  for (const Collective &step : planReshard(mesh, shape, from, to))
    bytes += sentBytes(mesh, step, dtype);
  return bytes;
}

} // namespace mw
