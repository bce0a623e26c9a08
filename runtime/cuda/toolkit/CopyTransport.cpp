// The transport between the devices of one process, by device-to-device copies.

#include "runtime/cuda/toolkit/GpuTransport.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

namespace mw::cuda {

namespace {

/// Passes buffers and events between the devices' host threads. Events order the copies themselves.
class CopyRendezvous {
public:
  /// An offer is a buffer that is ready at `event`. A receipt says that it has been read by
  /// `event`.
  struct Handoff {
    GpuAddress data;
    CUevent event;
  };
  enum Kind : uint8_t { Offer, Receipt };

  explicit CopyRendezvous(const LocalDevices &local) : local(local) {}

  void post(Kind kind, int64_t from, int64_t to, Handoff handoff) {
    std::scoped_lock lock(mutex);
    queues[{kind, from, to}].push_back(handoff);
    changed.notify_all();
  }

  Handoff collect(Kind kind, int64_t from, int64_t to) {
    std::unique_lock lock(mutex);
    std::deque<Handoff> &queue = queues[{kind, from, to}];
    while (!changed.wait_for(lock, std::chrono::milliseconds(100), [&] { return !queue.empty(); }))
      local.requireNoFailure();
    Handoff handoff = queue.front();
    queue.pop_front();
    return handoff;
  }

private:
  const LocalDevices &local;
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::tuple<Kind, int64_t, int64_t>, std::deque<Handoff>> queues;
};

class CopyTransport final : public GpuTransport {
public:
  CopyTransport(const Executable &executable, std::shared_ptr<CopyRendezvous> rendezvous, Gpu &gpu,
                int64_t device)
      : GpuTransport(executable, gpu), mesh(executable.mesh), rendezvous(std::move(rendezvous)),
        device(device), ready(gpu.createEvent()), read(gpu.createEvent()),
        scratchBytes(copyScratchBytes(executable)), scratch(onGpu(gpu.allocate(scratchBytes))) {}

  /// A peer may record `read` again before the wait for it is queued. The wait then only ends
  /// later.
  void exchange(const std::vector<Axis> &, std::span<const DeviceMessage> sends,
                std::span<const DeviceMessage> receives) override {
    driver().cuEventRecord(ready, stream());
    for (const DeviceMessage &message : sends)
      rendezvous->post(CopyRendezvous::Offer, device, message.peer, {message.data, ready});
    for (auto [peer, data, bytes] : receives) {
      CopyRendezvous::Handoff offer = rendezvous->collect(CopyRendezvous::Offer, peer, device);
      driver().cuStreamWaitEvent(stream(), offer.event, 0);
      driver().cuMemcpyAsync(data, offer.data, bytes, stream());
      ++launches;
    }
    driver().cuEventRecord(read, stream());
    for (const DeviceMessage &message : receives)
      rendezvous->post(CopyRendezvous::Receipt, device, message.peer, {0, read});
    for (const DeviceMessage &message : sends)
      driver().cuStreamWaitEvent(
          stream(), rendezvous->collect(CopyRendezvous::Receipt, message.peer, device).event, 0);
  }

  /// A reduction gathers its terms in the scratch buffer, a chunk at a time.
  void collect(const std::vector<Axis> &axes, std::span<const FlatCollective> group) override {
    int64_t members = groupSize(axes);
    for (auto [kind, source, target, count, dtype, how] : group) {
      int64_t width = byteWidth(dtype);
      if (kind == CollectiveKind::AllGather) {
        exchangeBlocks(axes, source, 0, target, count * width);
        continue;
      }
      int64_t stride = kind == CollectiveKind::ReduceScatter ? count * width : 0;
      for (int64_t done = 0, length = 0; done < count; done += length) {
        length = std::min(count - done, scratchBytes / members / width);
        exchangeBlocks(axes, source + done * width, stride, scratch, length * width);
        combine(flatMessage(length), dtype, how, scratch, length * width, members,
                target + done * width);
      }
    }
  }

  bool canBeCaptured() const override { return false; }

private:
  /// Sends the `bytes` at `source + rank * stride` to each rank, and concatenates what comes back.
  void exchangeBlocks(const std::vector<Axis> &axes, GpuAddress source, int64_t stride,
                      GpuAddress target, int64_t bytes) {
    std::vector<DeviceMessage> sends, receives;
    for (int64_t member : mesh.group(device, axes)) {
      sends.push_back({member, source + sends.size() * stride, bytes});
      receives.push_back({member, target + receives.size() * bytes, bytes});
    }
    exchange(axes, sends, receives);
  }

  const Mesh &mesh;
  std::shared_ptr<CopyRendezvous> rendezvous;
  int64_t device;
  CUevent ready, read;
  int64_t scratchBytes;
  GpuAddress scratch;
};

} // namespace

int64_t copyScratchBytes(const Executable &executable) {
  constexpr int64_t kMostBytesFromPeer = 1 << 20;
  int64_t most = 0;
  for (const Transfer &each : executable.transfers)
    if (each.algorithm == CollectiveAlgorithm::Library &&
        !each.collective.from.sharding.partial.empty())
      most = std::max(
          most, groupSize(each.collective.axes) *
                    std::min(largerTileBytes(each.collective, each.dtype), kMostBytesFromPeer));
  return most;
}

Connector connectByCopies(const Executable &executable, const LocalDevices &local) {
  return [&executable, rendezvous = std::make_shared<CopyRendezvous>(local)](
             Gpu &gpu, int64_t device, const GpuTransport *) {
    return std::make_unique<CopyTransport>(executable, rendezvous, gpu, device);
  };
}

} // namespace mw::cuda
