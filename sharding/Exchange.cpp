#include "sharding/Exchange.h"

#include "sharding/AxisSets.h"

#include <algorithm>
#include <map>

namespace mw {

static int64_t offsetOf(const Collective &collective, size_t dim) {
  return collective.offsets.empty() ? 0 : collective.offsets[dim];
}

static bool isShifted(const Collective &collective, size_t dim) {
  return offsetOf(collective, dim) != 0 || collective.from.shape[dim] != collective.to.shape[dim];
}

Collective makeExchange(const Layout &from, const Layout &to, const Shape &offsets) {
  Collective exchange{CollectiveKind::Exchange, {}, from, to, offsets};
  for (size_t dim = 0; dim < from.shape.size(); ++dim) {
    const Splits &before = from.sharding.dims[dim], &after = to.sharding.dims[dim];
    // No data crosses the leading splits that both shardings have in common.
    size_t alike =
        isShifted(exchange, dim) ? 0 : std::ranges::mismatch(before, after).in1 - before.begin();
    for (const Splits *splits : {&before, &after})
      for (const Split &split : std::span(*splits).subspan(alike))
        exchange.axes.push_back(split.axis);
  }
  exchange.axes = unite(exchange.axes);
  return exchange;
}

static Runs sourceRuns(const Mesh &mesh, const Collective &collective, size_t dim, int64_t device) {
  const Layout &from = collective.from;
  Runs runs = runsOf(mesh, from.shape[dim], from.sharding.dims[dim], device);
  if (!isShifted(collective, dim))
    return runs;
  return window(runs, offsetOf(collective, dim), collective.to.shape[dim]);
}

Tile sourceTile(const Mesh &mesh, const Collective &collective, int64_t device) {
  Tile tile{collective.from.localShape(), {}};
  for (size_t dim = 0; dim < tile.shape.size(); ++dim)
    tile.dims.push_back(sourceRuns(mesh, collective, dim, device));
  return tile;
}

/// Gives each of `senders` an equal part of `wanted`, whose messages have no sender yet.
static void divideAmongSenders(std::span<const Message> wanted, std::span<const int64_t> senders,
                               std::vector<Message> &messages) {
  int64_t total = 0, sent = 0;
  for (const Message &message : wanted)
    total += message.count;
  int64_t quota = ceilDiv(total, std::ssize(senders));
  for (const Message &message : wanted) {
    for (int64_t first = 0; first < message.count;) {
      int64_t count = std::min(message.count - first, quota - sent % quota);
      messages.push_back({senders[sent / quota], message.receiver, first, count});
      first += count;
      sent += count;
    }
  }
}

static int64_t commonElements(const Tile &left, const Tile &right) {
  int64_t count = 1;
  for (size_t dim = 0; dim < left.dims.size(); ++dim)
    count *= commonLength(left.dims[dim], right.dims[dim]);
  return count;
}

/// Unless `wantsAll`, it skips the tiles that `device` neither holds nor needs.
static std::vector<Message> route(const Mesh &mesh, const Collective &collective, int64_t device,
                                  bool wantsAll) {
  std::vector<int64_t> members = mesh.group(device, collective.axes);
  std::vector<Axis> replicaAxes = subtract(collective.axes, collective.from.sharding.usedAxes());
  std::vector<Tile> targets;
  targets.reserve(members.size());
  for (int64_t member : members)
    targets.push_back(Tile::of(mesh, collective.to, member));

  const Tile &ownTarget = targets[std::ranges::find(members, device) - members.begin()];

  std::vector<Message> messages;
  for (int64_t holder : members) {
    std::vector<int64_t> replicas = mesh.group(holder, replicaAxes);
    if (holder != replicas.front())
      continue;
    Tile source = sourceTile(mesh, collective, holder);
    if (!wantsAll && commonElements(source, ownTarget) == 0 &&
        std::ranges::count(replicas, device) == 0)
      continue;
    std::vector<Message> wanted;
    for (size_t place = 0; place < members.size(); ++place) {
      int64_t receiver = members[place], count = commonElements(source, targets[place]);
      if (count == 0)
        continue;
      bool isLocal = std::ranges::find(replicas, receiver) != replicas.end();
      (isLocal ? messages : wanted).push_back({receiver, receiver, 0, count});
    }
    divideAmongSenders(wanted, replicas, messages);
  }
  return messages;
}

std::vector<Message> routeMessages(const Mesh &mesh, const Collective &collective, int64_t device) {
  return route(mesh, collective, device, /*wantsAll=*/true);
}

std::vector<Message> messagesOf(const Mesh &mesh, const Collective &collective, int64_t device) {
  std::vector<Message> messages = route(mesh, collective, device, /*wantsAll=*/false);
  std::erase_if(messages, [&](const Message &each) {
    return each.sender != device && each.receiver != device;
  });
  return messages;
}

// Counting without listing. If each element is wanted by `copies` devices, the replicas of a tile
// together send `held * copies - kept` elements, where `kept` is what they take from themselves.
// Both `held` and `kept` are products over sets of dimensions that share no mesh axis.

namespace {

/// Dimensions that an exchange changes, with the axes that shard them before and after.
struct Cluster {
  std::vector<size_t> dims;
  std::vector<Axis> before, after;

  bool sharesMeshAxisWith(const Cluster &other) const {
    for (const auto *ours : {&before, &after})
      for (const auto *theirs : {&other.before, &other.after})
        if (std::ranges::find_first_of(*ours, *theirs, {}, &Axis::index, &Axis::index) !=
            ours->end())
          return true;
    return false;
  }

  void absorb(const Cluster &other) {
    dims.insert(dims.end(), other.dims.begin(), other.dims.end());
    before.insert(before.end(), other.before.begin(), other.before.end());
    after.insert(after.end(), other.after.begin(), other.after.end());
  }
};

/// For each `held` that some tile has, the least `kept` of those tiles.
using Holdings = std::map<int64_t, int64_t>;

} // namespace

static void record(Holdings &holdings, int64_t held, int64_t kept) {
  int64_t &least = holdings.try_emplace(held, kept).first->second;
  least = std::min(least, kept);
}

static Holdings multiply(const Holdings &left, const Holdings &right) {
  Holdings product;
  for (auto [leftHeld, leftKept] : left)
    for (auto [rightHeld, rightKept] : right)
      record(product, leftHeld * rightHeld, leftKept * rightKept);
  return product;
}

/// `mesh.group(0, axes)[place]`.
static int64_t memberAt(const Mesh &mesh, std::span<const Axis> axes, int64_t place) {
  int64_t device = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    device += place % axis->size * mesh.stride(*axis);
    place /= axis->size;
  }
  return device;
}

/// The size of the largest local shard of a dimension, without padding.
static int64_t largestShard(const Mesh &mesh, int64_t size, const Splits &splits) {
  std::vector<Axis> axes = axesOf(splits);
  int64_t longest = 0, limit = localSize(size, splits);
  for (int64_t place = 0; place < groupSize(axes) && longest < limit; ++place)
    longest =
        std::max(longest, totalLength(runsOf(mesh, size, splits, memberAt(mesh, axes, place))));
  return longest;
}

static Holdings holdingsOf(const Mesh &mesh, const Collective &exchange, const Cluster &cluster,
                           std::span<const Axis> replicaAxes, int64_t maxTiles) {
  const Layout &from = exchange.from, &to = exchange.to;
  int64_t fullTile = 1;
  for (size_t dim : cluster.dims)
    fullTile *= localSize(from.shape[dim], from.sharding.dims[dim]);
  std::vector<int64_t> replicas = mesh.group(0, replicaAxes);

  Holdings holdings;
  std::vector<Runs> source(from.shape.size());
  for (int64_t place = 0; place < std::min(groupSize(cluster.before), maxTiles); ++place) {
    int64_t holder = memberAt(mesh, cluster.before, place), held = 1, kept = 0;
    for (size_t dim : cluster.dims) {
      source[dim] = sourceRuns(mesh, exchange, dim, holder);
      held *= totalLength(source[dim]);
    }
    for (int64_t replica : replicas) {
      int64_t common = 1;
      for (size_t dim : cluster.dims)
        common *= commonLength(
            source[dim], runsOf(mesh, to.shape[dim], to.sharding.dims[dim], holder + replica));
      kept += common;
    }
    record(holdings, held, kept);
    // No other tile sends more than a full tile that keeps nothing. If the target is replicated,
    // any full tile is the maximum.
    if (held == fullTile && (kept == 0 || cluster.after.empty()))
      break;
  }
  return holdings;
}

/// Drops each dimension's last splits over axes along which the source is replicated, and returns
/// the number of devices they span. Those splits divide every device's load by that number.
static int64_t dropFreeSplits(Collective &exchange) {
  std::vector<Axis> used = exchange.from.sharding.usedAxes();
  int64_t devices = 1;
  for (Splits &splits : exchange.to.sharding.dims) {
    for (; !splits.empty() && !conflicts(used, splits.back().axis); splits.pop_back())
      devices *= splits.back().axis.size;
  }
  return devices;
}

static void addCluster(std::vector<Cluster> &clusters, Cluster cluster) {
  auto linked = std::ranges::partition(
      clusters, [&](const Cluster &other) { return !cluster.sharesMeshAxisWith(other); });
  for (const Cluster &other : linked)
    cluster.absorb(other);
  clusters.erase(linked.begin(), linked.end());
  clusters.push_back(std::move(cluster));
}

int64_t exchangedElements(const Mesh &mesh, const Collective &exchange, int64_t maxTiles) {
  Collective coarse = exchange;
  int64_t senders = dropFreeSplits(coarse), unchanged = 1;
  std::vector<Cluster> clusters;
  for (size_t dim = 0; dim < coarse.from.shape.size(); ++dim) {
    const Splits &before = coarse.from.sharding.dims[dim], &after = coarse.to.sharding.dims[dim];
    if (before == after && !isShifted(coarse, dim))
      unchanged *= largestShard(mesh, coarse.from.shape[dim], before);
    else
      addCluster(clusters, {{dim}, axesOf(before), axesOf(after)});
  }

  Holdings holdings{{unchanged, unchanged}};
  int64_t copies = 1;
  for (const Cluster &cluster : clusters) {
    std::vector<Axis> axes = cluster.before;
    axes.insert(axes.end(), cluster.after.begin(), cluster.after.end());
    axes = unite(axes);
    std::vector<Axis> replicaAxes = subtract(axes, cluster.before);
    holdings = multiply(holdings, holdingsOf(mesh, coarse, cluster, replicaAxes, maxTiles));
    copies *= groupSize(axes) / groupSize(cluster.after);
    senders *= groupSize(replicaAxes);
  }

  int64_t most = 0;
  for (auto [held, kept] : holdings)
    most = std::max(most, held * copies - kept);
  return ceilDiv(most, senders);
}

} // namespace mw
