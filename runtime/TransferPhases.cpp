#include "runtime/TransferPhases.h"

#include "sharding/Exchange.h"

#include <algorithm>

namespace mw {

std::optional<std::pair<int64_t, int64_t>> contiguousOffsets(const Intersection &common,
                                                             int64_t first, int64_t count) {
  // Both offsets increase with every element, so it is enough to compare the two ends.
  auto offsetsOf = [&](int64_t element) {
    std::pair<int64_t, int64_t> offsets;
    common.forEachContiguous(element, 1,
                             [&](int64_t from, int64_t to, int64_t) { offsets = {from, to}; });
    return offsets;
  };
  auto low = offsetsOf(first), high = offsetsOf(first + count - 1);
  return high.first - low.first == count - 1 && high.second - low.second == count - 1
             ? std::optional(low)
             : std::nullopt;
}

static std::vector<TransferPhase> planReduction(const Mesh &mesh, const Collective &collective,
                                                int64_t device) {
  std::vector<int64_t> members = mesh.group(device, collective.axes);
  bool scatters = collective.kind == CollectiveKind::ReduceScatter;
  int64_t size = elementCount(collective.from.localShape()), count = std::ssize(members);
  // The part that the member at `place` is to combine, as a message to or from `peer`.
  auto partOf = [&](int64_t place, int64_t peer) -> PeerMessage {
    if (!scatters)
      return {peer,
              {Tile::whole({size}), Tile::whole({size})},
              size * place / count,
              size * (place + 1) / count - size * place / count};
    Intersection common(sourceTile(mesh, collective, device),
                        Tile::of(mesh, collective.to, members[place]));
    return {peer, common, 0, common.size()};
  };
  int64_t own = std::ranges::find(members, device) - members.begin();
  std::vector<TransferPhase> phases{{.combines = true}, {.forwards = true}};
  for (int64_t place = 0; place < count; ++place) {
    phases[0].receives.push_back(partOf(own, members[place]));
    if (place == own)
      continue;
    phases[0].sends.push_back(partOf(place, members[place]));
    if (!scatters) {
      phases[1].sends.push_back(partOf(own, members[place]));
      phases[1].receives.push_back(partOf(place, members[place]));
    }
  }
  return phases;
}

static TransferPhase planHop(const Mesh &mesh, const Collective &collective, int64_t device) {
  std::vector<int64_t> members = mesh.group(device, collective.axes);
  int64_t count = std::ssize(members), place = std::ranges::find(members, device) - members.begin();
  Tile flat = Tile::whole({elementCount(collective.from.localShape())});
  auto with = [&](int64_t step) {
    return PeerMessage{members[(place + step) % count], {flat, flat}, 0, flat.shape[0]};
  };
  return {count > 1 ? std::vector{with(collective.distance())} : std::vector<PeerMessage>(),
          {with(count - collective.distance())}};
}

std::vector<TransferPhase> planPhases(const Mesh &mesh, const Collective &collective,
                                      int64_t device) {
  if (collective.kind == CollectiveKind::AllReduce ||
      collective.kind == CollectiveKind::ReduceScatter)
    return planReduction(mesh, collective, device);
  if (collective.kind == CollectiveKind::Permute)
    return {planHop(mesh, collective, device)};
  TransferPhase only;
  for (auto [sender, receiver, first, length] : messagesOf(mesh, collective, device)) {
    Intersection common(sourceTile(mesh, collective, sender),
                        Tile::of(mesh, collective.to, receiver));
    if (receiver == device)
      only.receives.push_back({sender, common, first, length});
    else
      only.sends.push_back({receiver, common, first, length});
  }
  return {only};
}

} // namespace mw
