// Threads that live as long as their owner.
#pragma once

#include <functional>
#include <thread>
#include <vector>

namespace mw {

/// Declare it as the owner's last member, so that the threads end before what they use.
class Threads {
public:
  /// Runs `body(0)` to `body(count - 1)`, each on a new thread. `stop` must make them all return.
  /// Throws a RunError if the system refuses.
  Threads(int64_t count, const std::function<void(int)> &body, std::function<void()> stop);
  ~Threads() { stopAndJoin(); }

  int size() const { return static_cast<int>(threads.size()); }

private:
  void stopAndJoin();

  std::function<void()> stop;
  std::vector<std::thread> threads;
};

} // namespace mw
