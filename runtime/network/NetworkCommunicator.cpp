#include "runtime/network/NetworkCommunicator.h"

#include "runtime/Threads.h"
#include "runtime/network/NetworkTransfer.h"
#include "support/Error.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

namespace mw {
namespace {

/// Often enough to keep a link busy, and seldom enough to leave the cores to the kernels.
constexpr std::chrono::microseconds kPollingPeriod{500};

class NetworkCommunicator final : public Communicator {
public:
  NetworkCommunicator(const Processes &processes, const Mesh &mesh,
                      std::span<const Transfer> transfers)
      : processes(processes), own(processes.devicesOf(processes.rank(), mesh.deviceCount())),
        progress(1, [this](int) { makeProgress(); }, [this] { stop(); }) {
    int64_t tags = NetworkTransfer::tagsNeeded(processes, mesh), next = 1;
    if (tags * std::ssize(transfers) >= processes.network().largestTag())
      throw RunError("MPI has too few tags for " + std::to_string(own.count()) +
                     " devices in each process; start more processes");
    for (const Transfer &transfer : transfers) {
      for (int64_t device = own.first; device < own.end; ++device)
        slots.emplace_back(NetworkTransfer(processes, mesh, transfer, device, next));
      next += tags;
    }
  }

  void start(int64_t device, size_t transfer, const std::byte *source, std::byte *target) override {
    Slot &slot = slotOf(device, transfer);
    {
      std::scoped_lock lock(slot.mutex);
      slot.operation.start(source, target);
      slot.isDone = slot.operation.advance();
    }
    std::scoped_lock lock(mutex);
    inFlight.push_back(&slot);
    changed.notify_one();
  }

  /// It advances the other operations too, since a peer may be waiting for one of those.
  void wait(int64_t device, size_t transfer) override {
    Slot &slot = slotOf(device, transfer);
    processes.await([&] { return slot.isDone || (advanceAll(), slot.isDone); },
                    [&] {
                      std::scoped_lock lock(slot.mutex);
                      return slot.operation.describe();
                    });
    std::scoped_lock lock(mutex);
    std::erase(inFlight, &slot);
  }

private:
  struct Slot {
    explicit Slot(NetworkTransfer operation) : operation(std::move(operation)) {}

    NetworkTransfer operation;
    std::mutex mutex;
    std::atomic<bool> isDone = true;
  };

  Slot &slotOf(int64_t device, size_t transfer) {
    return slots[transfer * own.count() + device - own.first];
  }

  void advanceAll() {
    std::unique_lock lock(mutex);
    std::vector<Slot *> all = inFlight;
    lock.unlock();
    for (Slot *slot : all)
      if (std::unique_lock mine(slot->mutex, std::try_to_lock); mine && !slot->isDone)
        slot->isDone = slot->operation.advance();
  }

  void makeProgress() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] {
        return stopping || std::ranges::any_of(inFlight, [](Slot *slot) { return !slot->isDone; });
      });
      if (stopping)
        return;
      lock.unlock();
      std::this_thread::sleep_for(kPollingPeriod);
      advanceAll();
      lock.lock();
    }
  }

  void stop() {
    std::scoped_lock lock(mutex);
    stopping = true;
    changed.notify_all();
  }

  const Processes &processes;
  DeviceRange own;
  /// By transfer, then by device.
  std::deque<Slot> slots;

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Slot *> inFlight;
  bool stopping = false;
  Threads progress;
};

} // namespace

std::unique_ptr<Communicator> makeNetworkCommunicator(const Processes &processes, const Mesh &mesh,
                                                      std::span<const Transfer> transfers) {
  return std::make_unique<NetworkCommunicator>(processes, mesh, transfers);
}

} // namespace mw
