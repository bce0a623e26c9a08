// A transfer's tasks open when the last member of a group has started it, and from then on need no
// device in particular. So a wait can be held up only by a start that has yet to come, and since
// starts never block and come in one order, there is no deadlock.
#include "runtime/cpu/InProcessCommunicator.h"

#include "runtime/TaskBatch.h"
#include "runtime/Threads.h"
#include "runtime/cpu/GroupTransfer.h"

#include <algorithm>
#include <cassert>
#include <deque>

namespace mw {
namespace {

/// Copying this much takes less time than waking a thread to do it.
constexpr int64_t kTrivialBytes = 16 << 10;

/// The rendezvous of one group for one transfer. Each execution of the transfer is a round.
class Rendezvous {
public:
  explicit Rendezvous(GroupTransfer transfer)
      : transfer(std::move(transfer)), roundsStarted(this->transfer.memberCount()) {}

  /// Returns the number of threads that could now help with the round.
  int64_t arrive(size_t place, const std::byte *source, std::byte *target) {
    assert(roundsStarted[place] == roundsDone && "a transfer was started again before its wait");
    ++roundsStarted[place];
    transfer.attach(place, source, target);
    if (++arrivals % transfer.memberCount() != 0)
      return 0;
    if (transfer.bytes() <= kTrivialBytes) {
      for (int64_t task = 0; task < transfer.taskCount(); ++task)
        transfer.run(task);
      endRound();
      return 0;
    }
    batch.open(transfer.taskCount());
    changed.notify();
    return std::min<int64_t>(transfer.taskCount(), transfer.memberCount());
  }

  void help() {
    if (batch.drain([&](int64_t task) { transfer.run(task); }))
      endRound();
  }

  void wait(size_t place, Waiting waiting) {
    auto isDone = [&] { return roundsDone == roundsStarted[place]; };
    while (!isDone()) {
      changed.waitUntil(waiting, [&] { return isDone() || batch.hasUnclaimed(); });
      help();
    }
  }

private:
  void endRound() {
    ++roundsDone;
    changed.notify();
  }

  GroupTransfer transfer;
  std::vector<int64_t> roundsStarted; ///< Each belongs to one member's thread.
  std::atomic<size_t> arrivals = 0;
  std::atomic<int64_t> roundsDone = 0;
  TaskBatch batch;
  Signal changed;
};

class InProcessCommunicator final : public Communicator {
public:
  InProcessCommunicator(const Mesh &mesh, std::span<const Transfer> transfers, int progressThreads,
                        Waiting waiting)
      : waiting(waiting),
        progress(progressThreads, [this](int) { makeProgress(); }, [this] { stop(); }) {
    for (const Transfer &transfer : transfers)
      addRendezvous(mesh, transfer);
  }

  void start(int64_t device, size_t transfer, const std::byte *source, std::byte *target) override {
    auto [rendezvous, place] = memberships[transfer][device];
    int64_t helpers = std::min<int64_t>(rendezvous->arrive(place, source, target), progress.size());
    for (; helpers > 0; --helpers)
      callForHelp(rendezvous);
  }

  void wait(int64_t device, size_t transfer) override {
    auto [rendezvous, place] = memberships[transfer][device];
    rendezvous->wait(place, waiting);
  }

private:
  struct Membership {
    Rendezvous *rendezvous = nullptr;
    size_t place = 0;
  };

  void addRendezvous(const Mesh &mesh, const Transfer &transfer) {
    std::vector<Membership> &row = memberships.emplace_back(mesh.deviceCount());
    for (int64_t device = 0; device < mesh.deviceCount(); ++device) {
      if (row[device].rendezvous)
        continue;
      std::vector<int64_t> members = mesh.group(device, transfer.collective.axes);
      Rendezvous &rendezvous = allRendezvous.emplace_back(GroupTransfer(mesh, transfer, members));
      for (size_t place = 0; place < members.size(); ++place)
        row[members[place]] = {&rendezvous, place};
    }
  }

  void callForHelp(Rendezvous *rendezvous) {
    std::unique_lock lock(mutex);
    calls.push_back(rendezvous);
    lock.unlock();
    called.notify_one();
  }

  void makeProgress() {
    while (true) {
      std::unique_lock lock(mutex);
      called.wait(lock, [&] { return stopping || !calls.empty(); });
      if (stopping)
        return;
      Rendezvous *rendezvous = calls.front();
      calls.pop_front();
      lock.unlock();
      rendezvous->help();
    }
  }

  void stop() {
    std::scoped_lock lock(mutex);
    stopping = true;
    called.notify_all();
  }

  Waiting waiting;
  std::deque<Rendezvous> allRendezvous;
  std::vector<std::vector<Membership>> memberships; ///< By transfer, then by device.

  std::mutex mutex;
  std::condition_variable called;
  std::deque<Rendezvous *> calls;
  bool stopping = false;
  Threads progress;
};

} // namespace

std::unique_ptr<Communicator> makeInProcessCommunicator(const Mesh &mesh,
                                                        std::span<const Transfer> transfers,
                                                        int progressThreads, Waiting waiting) {
  return std::make_unique<InProcessCommunicator>(mesh, transfers, progressThreads, waiting);
}

} // namespace mw
