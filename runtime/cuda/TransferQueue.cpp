#include "runtime/cuda/TransferQueue.h"

#include "sharding/AxisSets.h"

#include <utility>

namespace mw::cuda {

TransferQueue::TransferQueue(const Executable &executable, int64_t device, GpuAddress staging,
                             TransferStream &stream)
    : executable(executable), device(device), staging(staging), stream(stream) {
  int64_t roundBytes = messageStagingBytes(executable);
  for (const Transfer &transfer : executable.transfers) {
    const Collective &collective = transfer.collective;
    Route &route = routes.emplace_back(Route{unite(collective.axes), byteWidth(transfer.dtype)});
    if (transfer.algorithm != CollectiveAlgorithm::PointToPoint) {
      route.flat = FlatBuffers::of(transfer.algorithm, collective, transfer.dtype);
      route.source = sourceArrangement(collective);
      route.target = targetArrangement(collective);
      continue;
    }
    route.phases = planPhases(executable.mesh, collective, device);
    // A device may send to all members, and receive from all.
    route.chunkLength = stagesMessages(transfer)
                            ? roundBytes / (2 * groupSize(route.axes)) / 16 * 16 / route.width
                            : elementCount(collective.from.localShape());
  }
}

void TransferQueue::queue(std::span<const StartedTransfer> group) {
  if (executable.transfers[group.front().number].algorithm == CollectiveAlgorithm::PointToPoint)
    queueMessages(group.front());
  else
    queueLibraryCalls(group);
}

//===------------------------------------------------------------------------------------------===//
// The library's collectives
//===------------------------------------------------------------------------------------------===//

void TransferQueue::queueLibraryCalls(std::span<const StartedTransfer> group) {
  GpuAddress next = staging;
  auto flatBuffer = [&](int64_t bytes, GpuAddress tile) {
    return bytes > 0 ? std::exchange(next, next + roundUp(bytes, kStagingAlignment)) : tile;
  };

  std::vector<FlatCollective> calls;
  for (auto [number, source, target] : group) {
    const Transfer &transfer = executable.transfers[number];
    const Collective &collective = transfer.collective;
    const Route &route = routes[number];
    bool gathersTerms = transfer.algorithm == CollectiveAlgorithm::GatherAndReduce;
    const Layout &smaller =
        collective.kind == CollectiveKind::ReduceScatter ? collective.to : collective.from;
    calls.push_back({gathersTerms ? CollectiveKind::AllGather : collective.kind,
                     flatBuffer(route.flat.source, source), flatBuffer(route.flat.target, target),
                     elementCount(smaller.localShape()), transfer.dtype,
                     collective.from.sharding.combiner});
    if (route.flat.source > 0)
      stream.arrange(*route.source, route.width, source, calls.back().source, Packed::Target);
  }

  const Route &first = routes[group.front().number];
  if (calls.front().kind == CollectiveKind::AllToAll)
    queueAllToAll(first, calls.front().source, calls.front().target);
  else
    stream.collect(first.axes, calls);

  for (size_t index = 0; index < group.size(); ++index) {
    const Route &route = routes[group[index].number];
    const FlatCollective &call = calls[index];
    if (route.flat.target == 0)
      continue;
    if (route.target)
      stream.arrange(*route.target, route.width, call.target, group[index].target, Packed::Source);
    else
      stream.combine(TransferStream::flatMessage(call.count), call.dtype, call.combiner,
                     call.target, call.count * route.width, groupSize(route.axes),
                     group[index].target);
  }
}

void TransferQueue::queueAllToAll(const Route &route, GpuAddress source, GpuAddress target) {
  int64_t bytes = route.source->blockSize() * route.width;
  std::vector<DeviceMessage> sends, receives;
  for (int64_t member : executable.mesh.group(device, route.axes)) {
    sends.push_back({member, source + sends.size() * bytes, bytes});
    receives.push_back({member, target + receives.size() * bytes, bytes});
  }
  stream.exchange(route.axes, sends, receives);
}

//===------------------------------------------------------------------------------------------===//
// Point-to-point messages
//===------------------------------------------------------------------------------------------===//

void TransferQueue::queueMessages(const StartedTransfer &started) {
  auto [number, source, target] = started;
  for (const TransferPhase &phase : routes[number].phases)
    for (int64_t done = 0;
         queueRound(number, phase, done, phase.forwards ? target : source, target);)
      done += routes[number].chunkLength;
}

bool TransferQueue::queueRound(size_t transfer, const TransferPhase &phase, int64_t done,
                               GpuAddress source, GpuAddress target) {
  int64_t width = routes[transfer].width, length = routes[transfer].chunkLength;
  GpuAddress next = staging;
  auto stage = [&](const PeerMessage &chunk) {
    return std::exchange(next, next + roundUp(chunk.count * width, 16));
  };
  std::vector<DeviceMessage> sends, receives;
  std::vector<std::pair<PeerMessage, GpuAddress>> staged;
  bool any = false;

  for (const PeerMessage &message : phase.sends) {
    if (done >= message.count)
      continue;
    PeerMessage chunk = message.chunk(done, length);
    auto offsets = contiguousOffsets(chunk.common, chunk.first, chunk.count);
    sends.push_back({chunk.peer, offsets ? source + offsets->first * width : stage(chunk),
                     chunk.count * width});
    if (!offsets)
      stream.move(chunk, width, source, sends.back().data, Packed::Target);
    any = true;
  }
  for (const PeerMessage &message : phase.receives) {
    if (done >= message.count)
      continue;
    PeerMessage chunk = message.chunk(done, length);
    any = true;
    if (chunk.peer == device && !phase.combines) {
      stream.move(chunk, width, source, target, Packed::Neither);
      continue;
    }
    auto offsets =
        phase.combines ? std::nullopt : contiguousOffsets(chunk.common, chunk.first, chunk.count);
    GpuAddress place = offsets ? target + offsets->second * width
                               : staged.emplace_back(chunk, stage(chunk)).second;
    if (chunk.peer == device)
      stream.move(chunk, width, source, place, Packed::Target);
    else
      receives.push_back({chunk.peer, place, chunk.count * width});
  }

  if (!sends.empty() || !receives.empty())
    stream.exchange(routes[transfer].axes, sends, receives);
  if (!phase.combines) {
    for (const auto &[chunk, place] : staged)
      stream.move(chunk, width, place, target, Packed::Source);
  } else if (!staged.empty()) {
    const auto &[chunk, terms] = staged.front();
    const Transfer &reduction = executable.transfers[transfer];
    stream.combine(chunk, reduction.dtype, reduction.collective.from.sharding.combiner, terms,
                   roundUp(chunk.count * width, 16), std::ssize(staged), target);
  }
  return any;
}

//===------------------------------------------------------------------------------------------===//
// Counting
//===------------------------------------------------------------------------------------------===//

namespace {

struct CountingStream final : TransferStream {
  int64_t launches = 0;

  void move(const PeerMessage &, int64_t, GpuAddress, GpuAddress, Packed) override { ++launches; }
  void arrange(const Arrangement &, int64_t, GpuAddress, GpuAddress, Packed) override {
    ++launches;
  }
  void combine(const PeerMessage &, DType, Combiner, GpuAddress, int64_t, int64_t,
               GpuAddress) override {
    ++launches;
  }
  void exchange(const std::vector<Axis> &, std::span<const DeviceMessage>,
                std::span<const DeviceMessage>) override {
    ++launches;
  }
  void collect(const std::vector<Axis> &, std::span<const FlatCollective>) override { ++launches; }
};

} // namespace

std::vector<int64_t> launchesByTransfer(const Executable &executable, int64_t device) {
  CountingStream counter;
  TransferQueue queue(executable, device, 0, counter);
  std::vector<int64_t> launches;
  std::vector<StartedTransfer> group;
  for (const Transfer &transfer : executable.transfers) {
    group.push_back({launches.size(), 0, 0});
    if (!transfer.groupsWithNext)
      queue.queue(std::exchange(group, {}));
    launches.push_back(std::exchange(counter.launches, 0));
  }
  return launches;
}

} // namespace mw::cuda
