#include "runtime/cpu/GroupTransfer.h"

#include "runtime/Combine.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

namespace mw {

/// Long enough to hide a task's set-up, and short enough that threads can share a large message.
constexpr int64_t kTaskBytes = 256 << 10;

static bool combines(CollectiveKind kind) {
  return kind == CollectiveKind::AllReduce || kind == CollectiveKind::ReduceScatter;
}

GroupTransfer::GroupTransfer(const Mesh &mesh, const Transfer &transfer,
                             std::span<const int64_t> members)
    : kind(transfer.collective.kind), combiner(transfer.collective.from.sharding.combiner),
      dtype(transfer.dtype), sources(members.size()), targets(members.size()) {
  const Collective &collective = transfer.collective;
  // These two move a tile as a flat buffer, whichever elements it holds.
  bool opaque = kind == CollectiveKind::Permute || kind == CollectiveKind::AllReduce;
  int64_t tileSize = elementCount(collective.from.localShape()), count = std::ssize(members);
  std::unordered_map<int64_t, int64_t> places;
  for (int64_t member : members) {
    places.emplace(member, places.size());
    sourceTiles.push_back(opaque ? Tile::whole({tileSize}) : sourceTile(mesh, collective, member));
    targetTiles.push_back(opaque ? sourceTiles.back() : Tile::of(mesh, collective.to, member));
  }

  if (kind == CollectiveKind::AllReduce) {
    addTasks({0, 0, 0, tileSize});
  } else if (kind == CollectiveKind::ReduceScatter) {
    for (int64_t place = 0; place < count; ++place)
      addTasks({place, place, 0, Intersection(sourceTiles[place], targetTiles[place]).size()});
  } else if (kind == CollectiveKind::Permute) {
    for (int64_t place = 0; place < count; ++place)
      addTasks({place, (place + collective.distance()) % count, 0, tileSize});
  } else {
    for (const Message &message : routeMessages(mesh, collective, members.front()))
      addTasks({places[message.sender], places[message.receiver], message.first, message.count});
  }
}

void GroupTransfer::addTasks(Message message) {
  int64_t width = byteWidth(dtype), longest = kTaskBytes / width;
  totalBytes += message.count * width * (combines(kind) ? std::ssize(sources) : 1);
  for (int64_t done = 0; done < message.count; done += longest)
    tasks.push_back({message.sender, message.receiver, message.first + done,
                     std::min(longest, message.count - done)});
}

void GroupTransfer::run(int64_t task) const {
  const Message &message = tasks[task];
  int64_t width = byteWidth(dtype);
  Intersection common(sourceTiles[message.sender], targetTiles[message.receiver]);
  common.forEachContiguous(
      message.first, message.count, [&](int64_t from, int64_t to, int64_t length) {
        std::byte *target = targets[message.receiver] + to * width;
        if (combines(kind))
          combine(dtype, combiner, sources, from, length, target);
        else
          std::memcpy(target, sources[message.sender] + from * width, length * width);
        if (kind == CollectiveKind::AllReduce)
          for (std::byte *other : std::span(targets).subspan(1))
            std::memcpy(other + to * width, target, length * width);
      });
}

} // namespace mw
