// NCCL connects two ranks when an operation first needs it, and keeps the buffers. The sizes here
// are from its transport/p2p.cc, net.cc and nvls.cc, and from the logs in its issue 1685.

#include "runtime/cuda/CommunicatorPlan.h"

#include "sharding/AxisSets.h"
#include "sharding/Exchange.h"

#include <map>
#include <set>

namespace mw::cuda {
namespace {

constexpr int64_t kMiB = 1 << 20, kGpusPerHost = 8;
/// The two ends of a connection on one channel take 10 MiB and 2 MiB.
constexpr int64_t kConnectionBytes = 12 * kMiB;
/// Work queues, and the tables of channels and peers.
constexpr int64_t kBookkeepingBytes = 32 * kMiB;
/// From sm_90 on, NVSwitch can reduce and broadcast, through a buffer for each GPU of the host.
constexpr int64_t kSwitchBytesPerGpu = 32 * kMiB;
/// If a communicator spans hosts, sends get few channels, and those between hosts share one pool.
constexpr int64_t kChannelsAcrossHosts = 4, kNetworkPoolBytes = 128 * kMiB;

/// The connections that the transfers over one set of axes make.
class Connections {
public:
  void add(const Mesh &mesh, const Transfer &transfer) {
    const Collective &collective = transfer.collective;
    if (transfer.algorithm != CollectiveAlgorithm::PointToPoint &&
        collective.kind != CollectiveKind::AllToAll) {
      hasRing = true;
      hasTree |= transfer.algorithm == CollectiveAlgorithm::Library &&
                 collective.kind == CollectiveKind::AllReduce;
    } else if (collective.kind == CollectiveKind::Permute) {
      rings.emplace(collective.axes, collective.distance());
    } else if (collective.kind == CollectiveKind::Exchange &&
               groupSize(collective.axes) <= kGpusPerHost) {
      for (const Message &message : routeMessages(mesh, collective, 0))
        addLink(message.sender, message.receiver);
    } else {
      sendsToAll = true;
    }
  }

  int64_t bytes(int64_t members) const {
    // A tree within a host is a chain, which uses the ring's connections and their reverse.
    int64_t pairs = ((hasRing ? 1 : 0) + (hasTree ? 1 : 0)) * kMostNcclChannels;
    int64_t total = kBookkeepingBytes, onHost = std::min(members, kGpusPerHost);
    if (hasRing && members > 2)
      total += onHost * kSwitchBytesPerGpu;

    int64_t peers = std::min(sendsToAll ? members : mostPeers() + std::ssize(rings), onHost - 1);
    pairs += peers * (members > kGpusPerHost ? kChannelsAcrossHosts : kMostNcclChannels);
    if (peers > 0 && members > kGpusPerHost)
      total += kNetworkPoolBytes;
    return total + pairs * kConnectionBytes;
  }

private:
  void addLink(int64_t sender, int64_t receiver) {
    if (sender == receiver)
      return;
    receivers[sender].insert(receiver);
    senders[receiver].insert(sender);
  }

  int64_t mostPeers() const {
    int64_t most = 0;
    for (const auto *links : {&receivers, &senders})
      for (const auto &[device, peers] : *links)
        most = std::max(most, std::ssize(peers));
    return most;
  }

  bool hasRing = false, hasTree = false, sendsToAll = false;
  /// The orders of the axes in which permutes go round, with their distances. Each needs one peer
  /// in each direction.
  std::set<std::pair<std::vector<Axis>, int64_t>> rings;
  std::map<int64_t, std::set<int64_t>> receivers, senders;
};

} // namespace

std::vector<CommunicatorPlan> planCommunicators(const Executable &executable) {
  std::map<std::vector<Axis>, Connections> byAxes;
  for (const Transfer &transfer : executable.transfers)
    if (groupSize(transfer.collective.axes) > 1 &&
        transfer.collective.kind != CollectiveKind::Slice)
      byAxes[unite(transfer.collective.axes)].add(executable.mesh, transfer);
  std::vector<CommunicatorPlan> plans;
  plans.reserve(byAxes.size());
  for (const auto &[axes, connections] : byAxes)
    plans.push_back({axes, connections.bytes(groupSize(axes))});
  return plans;
}

} // namespace mw::cuda
