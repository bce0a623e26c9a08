// Links between the devices of one process, as copies on their GPUs.

#include "runtime/cuda/toolkit/Links.h"

#include <condition_variable>
#include <deque>
#include <mutex>

namespace mw::cuda {

namespace {

/// Only the host's threads meet here. What they queue is ordered by events.
class PostOffice {
public:
  /// A letter that will be ready at `event`, or a receipt for one that will have been read then.
  struct Note {
    std::byte *data;
    CUevent event;
  };
  enum Kind : uint8_t { Offer, Receipt };

  explicit PostOffice(const std::atomic<bool> &failed) : failed(failed) {}

  void leave(Kind kind, int64_t from, int64_t to, Note note) {
    std::scoped_lock lock(mutex);
    boxes[{kind, from, to}].push_back(note);
    changed.notify_all();
  }

  Note collect(Kind kind, int64_t from, int64_t to) {
    std::unique_lock lock(mutex);
    std::deque<Note> &box = boxes[{kind, from, to}];
    while (!changed.wait_for(lock, std::chrono::milliseconds(100), [&] { return !box.empty(); }))
      if (failed)
        throw RunError("another device has failed");
    Note note = box.front();
    box.pop_front();
    return note;
  }

private:
  const std::atomic<bool> &failed;
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::tuple<Kind, int64_t, int64_t>, std::deque<Note>> boxes;
};

class CopyLinks final : public Links {
public:
  CopyLinks(std::shared_ptr<PostOffice> office, Gpu &gpu, int64_t device, CUstream stream)
      : office(std::move(office)), device(device), stream(stream), ready(gpu.createEvent()),
        read(gpu.createEvent()) {}

  /// A peer may have recorded `read` again by the time that it is waited for. That is only later.
  void exchange(size_t, std::span<const Letter> sends, std::span<const Letter> receives) override {
    driver().cuEventRecord(ready, stream);
    for (const Letter &letter : sends)
      office->leave(PostOffice::Offer, device, letter.peer, {letter.data, ready});
    for (auto [peer, data, bytes] : receives) {
      PostOffice::Note offer = office->collect(PostOffice::Offer, peer, device);
      driver().cuStreamWaitEvent(stream, offer.event, 0);
      driver().cuMemcpyAsync(onGpu(data), onGpu(offer.data), bytes, stream);
    }
    driver().cuEventRecord(read, stream);
    for (const Letter &letter : receives)
      office->leave(PostOffice::Receipt, device, letter.peer, {nullptr, read});
    for (const Letter &letter : sends)
      driver().cuStreamWaitEvent(
          stream, office->collect(PostOffice::Receipt, letter.peer, device).event, 0);
  }

  bool canBeCaptured() const override { return false; }

private:
  std::shared_ptr<PostOffice> office;
  int64_t device;
  CUstream stream;
  CUevent ready, read;
};

} // namespace

Connector connectByCopies(const std::atomic<bool> &failed) {
  return
      [office = std::make_shared<PostOffice>(failed)](Gpu &gpu, int64_t device, CUstream stream) {
        return std::make_unique<CopyLinks>(office, gpu, device, stream);
      };
}

} // namespace mw::cuda
