#include "machine/Machine.h"

#include "sharding/Arrangement.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace mw {

double Machine::peakFlops(DType dtype) const {
  return flops.at(flops.contains(dtype) ? dtype : DType::F32);
}

Machine::Duration Machine::duration(const Work &work, int64_t devices) const {
  double rate = peakFlops(DType::F32);
  if (work.kind != Work::Kind::Map)
    rate = peakFlops(work.dtype) *
           (work.kind == Work::Kind::Matmul ? matmulEfficiency : attentionEfficiency);
  double sharers = sharedByDevices ? static_cast<double>(devices) : 1;
  double computing = sharers * work.flops / rate;
  double moving = sharers * work.bytes / memoryBytesPerSecond;
  // A roofline with a rounded corner: arithmetic hides most of the traffic, but never quite all.
  double both = std::hypot(computing, moving);
  return {launchSeconds + both, both > 0 ? moving * moving / both : 0};
}

/// The members of the first group that are among the first so many devices.
static int64_t membersWithin(int64_t devices, const Mesh &mesh, const Collective &collective) {
  std::vector<Axis> axes = collective.axes;
  std::ranges::sort(axes, std::greater(), [&](Axis axis) { return mesh.stride(axis); });
  int64_t members = 0, inner = groupSize(axes);
  for (Axis axis : axes) {
    inner /= axis.size;
    int64_t place = std::min((devices - 1) / mesh.stride(axis), axis.size - 1);
    members += place * inner;
    devices -= place * mesh.stride(axis);
  }
  return members + 1;
}

static bool hasFewPeers(const Collective &collective) {
  return collective.kind == CollectiveKind::Permute || collective.kind == CollectiveKind::Exchange;
}

static double hopSeconds(const Machine &machine, const Mesh &mesh, const Collective &collective) {
  auto leaves = [&](int64_t devices) {
    return membersWithin(devices, mesh, collective) < groupSize(collective.axes);
  };
  double seconds =
      (leaves(machine.devicesPerHost) ? machine.betweenHosts : machine.withinHost).latency;
  for (const NetworkLevel &level : machine.levels)
    seconds = leaves(level.devices) ? level.uplink.latency : seconds;
  return seconds;
}

double Machine::latency(const Mesh &mesh, const Collective &collective) const {
  // Small messages go by a tree.
  auto depth =
      static_cast<int>(std::bit_width(static_cast<uint64_t>(groupSize(collective.axes) - 1)));
  int hops = hasFewPeers(collective) ? 1 : passesOverBuffer(collective.kind) * depth;
  return hops * hopSeconds(*this, mesh, collective);
}

/// The bytes a second at which a device sends, while all other groups do the same. A ring leaves a
/// host or a level once for all members that are there, over the links of them all. Messages that
/// go `direct` leave for every peer that is elsewhere.
static double sendingRate(const Machine &machine, const Mesh &mesh, const Collective &collective,
                          bool direct) {
  int64_t members = groupSize(collective.axes);
  double rate = machine.withinHost.bytesPerSecond;
  auto cross = [&](const NetworkLevel &level, bool sharesLinks) {
    int64_t inside = membersWithin(level.devices, mesh, collective);
    if (inside == members)
      return;
    double leaving = sharesLinks ? 1 / static_cast<double>(inside) : 1;
    if (!hasFewPeers(collective) && (direct || collective.kind == CollectiveKind::AllToAll))
      leaving = static_cast<double>(members - inside) / static_cast<double>(members - 1);
    rate = std::min(rate, level.uplink.bytesPerSecond / leaving);
  };
  // A message to one peer has only its own device's adapter.
  cross({machine.devicesPerHost, machine.betweenHosts}, !hasFewPeers(collective));
  for (const NetworkLevel &level : machine.levels)
    cross(level, /*sharesLinks=*/true);
  return rate;
}

/// So many kernels, which together copy `bytes`.
static double copySeconds(const Machine &machine, int64_t kernels, int64_t bytes) {
  return static_cast<double>(kernels) * machine.launchSeconds +
         2 * static_cast<double>(bytes) / machine.memoryBytesPerSecond;
}

/// What a reduction by point-to-point messages takes beside its bytes on the links. In each round a
/// kernel packs each message that is not contiguous, and one reduces what has come.
static double roundsSeconds(const Machine &machine, const Mesh &mesh, const Collective &collective,
                            DType dtype) {
  int64_t tile = largerTileBytes(collective, dtype), members = groupSize(collective.axes);
  int64_t rounds = ceilDiv(tile, kMostBytesInRound);
  std::optional<Arrangement> source = sourceArrangement(collective);
  int64_t packed = source && source->outer > 1 ? members : 1;
  return static_cast<double>(rounds * passesOverBuffer(collective.kind)) *
             hopSeconds(machine, mesh, collective) +
         copySeconds(machine, rounds * (packed + 1), tile / members * packed + tile / 2);
}

double Machine::seconds(const Mesh &mesh, const Collective &collective, DType dtype) const {
  auto bytes = static_cast<double>(sentBytes(mesh, collective, dtype));
  if (bytes == 0)
    return 0;
  auto sending = [&](double count, bool direct) {
    return count * static_cast<double>(sharedByDevices ? mesh.deviceCount() : 1) /
           sendingRate(*this, mesh, collective, direct);
  };
  if (!collectives || hasFewPeers(collective))
    return latency(mesh, collective) + sending(bytes, /*direct=*/false);

  CollectiveAlgorithm algorithm = chooseAlgorithm(collective, dtype, *collectives);
  if (algorithm == CollectiveAlgorithm::PointToPoint)
    return roundsSeconds(*this, mesh, collective, dtype) + sending(bytes, /*direct=*/true);
  if (algorithm == CollectiveAlgorithm::GatherAndReduce)
    bytes *= static_cast<double>(groupSize(collective.axes)) / 2;
  auto [source, target] = FlatBuffers::of(algorithm, collective, dtype);
  return latency(mesh, collective) + sending(bytes, /*direct=*/false) +
         copySeconds(*this, (source > 0 ? 1 : 0) + (target > 0 ? 1 : 0), source + target);
}

int64_t Machine::partsToOverlap(int64_t bytes) const {
  constexpr double kLatenciesInPart = 10;
  double least =
      kLatenciesInPart * (withinHost.latency + launchSeconds) * withinHost.bytesPerSecond;
  int64_t parts = 4;
  while (parts > 1 && static_cast<double>(bytes) < least * static_cast<double>(parts))
    parts /= 2;
  return parts;
}

const Machine &Machine::nominal() {
  static const Machine machine{.name = "",
                               .flops = {{DType::F32, 1e11}, {DType::F64, 5e10}},
                               .memoryBytesPerSecond = 1e10,
                               .launchSeconds = 2e-6,
                               .devicesPerHost = Mesh::kMaxDevices,
                               .withinHost = {4e9, 2e-5}};
  return machine;
}

} // namespace mw
