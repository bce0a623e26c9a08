// The transport between the devices of one process, by device-to-device copies.

#include "runtime/cuda/toolkit/GpuTransport.h"

#include <condition_variable>
#include <deque>
#include <mutex>

namespace mw::cuda {

namespace {

/// Passes buffers and events between the devices' host threads. Events order the copies themselves.
class CopyRendezvous {
public:
  /// An offer is a buffer that is ready at `event`. A receipt says that it has been read by
  /// `event`.
  struct Handoff {
    std::byte *data;
    CUevent event;
  };
  enum Kind : uint8_t { Offer, Receipt };

  explicit CopyRendezvous(const std::atomic<bool> &failed) : failed(failed) {}

  void post(Kind kind, int64_t from, int64_t to, Handoff handoff) {
    std::scoped_lock lock(mutex);
    queues[{kind, from, to}].push_back(handoff);
    changed.notify_all();
  }

  Handoff collect(Kind kind, int64_t from, int64_t to) {
    std::unique_lock lock(mutex);
    std::deque<Handoff> &queue = queues[{kind, from, to}];
    while (!changed.wait_for(lock, std::chrono::milliseconds(100), [&] { return !queue.empty(); }))
      if (failed)
        throw RunError("another device has failed");
    Handoff handoff = queue.front();
    queue.pop_front();
    return handoff;
  }

private:
  const std::atomic<bool> &failed;
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::tuple<Kind, int64_t, int64_t>, std::deque<Handoff>> queues;
};

class CopyTransport final : public GpuTransport {
public:
  CopyTransport(std::shared_ptr<CopyRendezvous> rendezvous, Gpu &gpu, int64_t device,
                CUstream stream)
      : rendezvous(std::move(rendezvous)), device(device), stream(stream), ready(gpu.createEvent()),
        read(gpu.createEvent()) {}

  /// A peer may record `read` again before the wait for it is queued. The wait then only ends
  /// later.
  void exchange(size_t, std::span<const DeviceMessage> sends,
                std::span<const DeviceMessage> receives) override {
    driver().cuEventRecord(ready, stream);
    for (const DeviceMessage &message : sends)
      rendezvous->post(CopyRendezvous::Offer, device, message.peer, {message.data, ready});
    for (auto [peer, data, bytes] : receives) {
      CopyRendezvous::Handoff offer = rendezvous->collect(CopyRendezvous::Offer, peer, device);
      driver().cuStreamWaitEvent(stream, offer.event, 0);
      driver().cuMemcpyAsync(onGpu(data), onGpu(offer.data), bytes, stream);
    }
    driver().cuEventRecord(read, stream);
    for (const DeviceMessage &message : receives)
      rendezvous->post(CopyRendezvous::Receipt, device, message.peer, {nullptr, read});
    for (const DeviceMessage &message : sends)
      driver().cuStreamWaitEvent(
          stream, rendezvous->collect(CopyRendezvous::Receipt, message.peer, device).event, 0);
  }

  bool canBeCaptured() const override { return false; }

private:
  std::shared_ptr<CopyRendezvous> rendezvous;
  int64_t device;
  CUstream stream;
  CUevent ready, read;
};

} // namespace

Connector connectByCopies(const std::atomic<bool> &failed) {
  return [rendezvous = std::make_shared<CopyRendezvous>(failed)](Gpu &gpu, int64_t device,
                                                                 CUstream stream) {
    return std::make_unique<CopyTransport>(rendezvous, gpu, device, stream);
  };
}

} // namespace mw::cuda
