#include "tests/cuda-simulator/ptx/Barriers.h"

#include "tests/cuda-simulator/ptx/Block.h"

namespace simulator::ptx {

void NamedBarrier::arrive(Lane &lane, unsigned count, bool waits) {
  if (count % kLanes != 0 || (arrived > 0 && count != expected))
    throw Fault("threads disagree on a barrier's count, or it is not of whole warps");
  expected = count;
  ++arrived;
  lane.warp->clock.releaseTo(arrivals);
  if (waits) {
    lane.state = Lane::State::AtBarrier;
    waiting.push_back(&lane);
  }
  openIfComplete(lane.block->running);
}

void NamedBarrier::openIfComplete(unsigned runningThreads) {
  if (arrived == 0 || arrived < (expected != 0 ? expected : runningThreads))
    return;
  for (Lane *lane : waiting) {
    lane->warp->clock.join(arrivals);
    lane->state = Lane::State::Ready;
  }
  *this = {};
}

void Mbarrier::advanceIfComplete() {
  if (pending != 0 || pendingBytes != 0)
    return;
  arrivals.seen[agent] = ++phase;
  released = arrivals;
  pending = expected;
}

uint32_t Mbarrier::arrive(WarpClock &warp, unsigned count) {
  if (count > pending)
    throw Fault("an mbarrier gets more arrivals than its phase expects");
  uint32_t counted = phase;
  warp.releaseTo(arrivals);
  pending -= count;
  advanceIfComplete();
  return counted;
}

void Mbarrier::addBulkCopy(int64_t bytes, std::function<void(Epoch)> finish) {
  bulkCopies.emplace_back([this, bytes, finish = std::move(finish)] {
    finish({agent, phase + 1});
    pendingBytes -= bytes;
    advanceIfComplete();
  });
}

void Mbarrier::addArrivalAfterCopies(WarpClock &warp, bool countsAlready,
                                     std::function<void()> finish) {
  pending += countsAlready ? 0 : 1;
  lateArrivals.emplace_back([this, &warp, finish = std::move(finish)] {
    finish();
    arrive(warp, 1);
  });
}

bool Mbarrier::test(unsigned parity, Clock &warp) {
  for (auto *late : {&lateArrivals, &bulkCopies})
    for (; phase % 2 == parity && pending <= lateArrivals.size() && !late->empty();
         late->pop_front())
      late->front()();
  if (phase % 2 == parity)
    return false;
  warp.join(released);
  return true;
}

void Mbarriers::initialise(uint32_t address, unsigned count) {
  if (address % 8 != 0 || count == 0 || count >= 1 << 20)
    throw Fault("an mbarrier is misaligned, or its count is out of range");
  if (nextAgent == kAgents)
    throw Fault("a block has more mbarriers than the interpreter can follow");
  byAddress.erase(address);
  byAddress.try_emplace(address, nextAgent++, count);
}

void Mbarriers::invalidate(uint32_t address) {
  if (!at(address).bulkCopies.empty())
    throw Fault("an mbarrier is invalidated while a bulk copy is in flight");
  byAddress.erase(address);
}

Mbarrier &Mbarriers::at(uint32_t address) {
  auto found = byAddress.find(address);
  if (found == byAddress.end())
    throw Fault("the mbarrier at " + std::to_string(address) + " has not been initialised");
  return found->second;
}

bool Mbarriers::haveCopiesInFlight() const {
  return std::ranges::any_of(byAddress,
                             [](const auto &each) { return !each.second.bulkCopies.empty(); });
}

} // namespace simulator::ptx
