#include "machine/Machine.h"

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

double Machine::seconds(const Mesh &mesh, const Collective &collective, DType dtype) const {
  auto bytes = static_cast<double>(sentBytes(mesh, collective, dtype));
  if (bytes == 0)
    return 0;
  int64_t members = groupSize(collective.axes), neighbours = 0;
  for (int64_t device : mesh.group(0, collective.axes))
    neighbours += device < devicesPerHost ? 1 : 0;

  double rate = withinHost.bytesPerSecond, latency = withinHost.latency;
  bool pointToPoint =
      collective.kind == CollectiveKind::Permute || collective.kind == CollectiveKind::Exchange;
  if (neighbours < members) {
    // Gathers and reductions cross between hosts once for all members of a host, over their links.
    bool pooled = !pointToPoint && collective.kind != CollectiveKind::AllToAll;
    rate =
        std::min(rate, betweenHosts.bytesPerSecond * static_cast<double>(pooled ? neighbours : 1));
    latency = betweenHosts.latency;
  }
  // Small messages go by a tree.
  int hops = pointToPoint
                 ? 1
                 : passesOverBuffer(collective.kind) *
                       static_cast<int>(std::bit_width(static_cast<uint64_t>(members - 1)));
  return hops * latency +
         bytes * static_cast<double>(sharedByDevices ? mesh.deviceCount() : 1) / rate;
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
