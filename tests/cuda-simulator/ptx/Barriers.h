// The sixteen named barriers of a block, and the mbarriers in its shared memory.
#pragma once

#include "tests/cuda-simulator/ptx/Clock.h"

#include <deque>
#include <functional>
#include <map>
#include <vector>

namespace simulator::ptx {

struct Lane;

class NamedBarrier {
public:
  /// A `count` of 0 is all threads that have not exited.
  void arrive(Lane &lane, unsigned count, bool waits);
  void openIfComplete(unsigned runningThreads);

private:
  unsigned expected = 0, arrived = 0;
  std::vector<Lane *> waiting;
  Clock arrivals;
};

/// A phase ends when all its arrivals have come, and as many bytes as were announced.
class Mbarrier {
public:
  Mbarrier(unsigned agent, unsigned expected)
      : agent(agent), expected(expected), pending(expected) {}

  void expectBytes(int64_t count) { pendingBytes += count; }
  /// Gives the number of the phase that the arrival counts for.
  uint32_t arrive(WarpClock &warp, unsigned count);

  /// `finish` carries out a bulk copy, which completes at the epoch that it is given.
  void addBulkCopy(int64_t bytes, std::function<void(Epoch)> finish);
  /// `finish` carries out a thread's `cp.async` copies, after which that thread arrives.
  void addArrivalAfterCopies(WarpClock &warp, bool countsAlready, std::function<void()> finish);

  /// Whether the latest phase of this parity has ended. Copies are carried out only here, and only
  /// if the phase waits for nothing else.
  bool test(unsigned parity, Clock &warp);

  const unsigned agent;
  std::deque<std::function<void()>> bulkCopies;

private:
  void advanceIfComplete();

  unsigned expected, pending;
  int64_t pendingBytes = 0;
  uint32_t phase = 0;
  std::deque<std::function<void()>> lateArrivals;
  /// Of all arrivals so far, and of those of the phases that have ended.
  Clock arrivals, released;
};

class Mbarriers {
public:
  void initialise(uint32_t address, unsigned count);
  void invalidate(uint32_t address);
  Mbarrier &at(uint32_t address);
  bool haveCopiesInFlight() const;

private:
  std::map<uint32_t, Mbarrier> byAddress;
  unsigned nextAgent = kFirstMbarrierAgent;
};

} // namespace simulator::ptx
