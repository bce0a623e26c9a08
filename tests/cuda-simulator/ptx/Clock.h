// What happens before what within one block, as vector clocks.
//
// An *agent* is a warp, the tensor cores of a warpgroup, or the bulk copies that signal one
// mbarrier. The lanes of a warp count as one agent. They run one after another, so a race between
// them shows in the results.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace simulator::ptx {

constexpr unsigned kFirstTensorCoreAgent = 32, kFirstMbarrierAgent = 40, kAgents = 104;

/// A moment of one agent. Time 0 is before all else.
struct Epoch {
  uint32_t agent : 8 = 0;
  uint32_t time : 24 = 0;
};

/// That of an asynchronous access until it completes. No clock includes it.
constexpr Epoch kInFlight{0, (1 << 24) - 1};

struct Clock {
  /// The latest time of each agent that is known to be past, and the latest that a proxy fence has
  /// made visible to the async proxy.
  std::array<uint32_t, kAgents> seen{}, fenced{};

  void join(const Clock &other) {
    for (unsigned agent = 0; agent < kAgents; ++agent) {
      seen[agent] = std::max(seen[agent], other.seen[agent]);
      fenced[agent] = std::max(fenced[agent], other.fenced[agent]);
    }
  }
  void keepCommon(const Clock &other) {
    for (unsigned agent = 0; agent < kAgents; ++agent) {
      seen[agent] = std::min(seen[agent], other.seen[agent]);
      fenced[agent] = std::min(fenced[agent], other.fenced[agent]);
    }
  }
  bool includes(Epoch epoch) const { return epoch.time <= seen[epoch.agent]; }
};

struct WarpClock : Clock {
  explicit WarpClock(unsigned agent = 0) : agent(agent) { seen[agent] = 1; }

  Epoch now() const { return {agent, seen[agent]}; }
  /// Whoever later joins `barrier` comes after all that this warp has done so far.
  void releaseTo(Clock &barrier) {
    barrier.join(*this);
    ++seen[agent];
  }
  void fenceProxy() {
    fenced = seen;
    ++seen[agent];
  }

  unsigned agent;
};

} // namespace simulator::ptx
