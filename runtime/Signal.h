// A condition variable that can spin before it sleeps.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace mw {

/// Spinning wakes in nanoseconds, but wastes a core that another thread may need.
enum class Waiting : uint8_t { SpinFirst, Sleep };

/// Costs the notifier one load while nobody sleeps. Conditions read only sequentially consistent
/// atomics, which are changed before `notify`.
class Signal {
public:
  template <typename Condition>
  void waitUntil(Waiting waiting, Condition holds) {
    if (holds() || (waiting == Waiting::SpinFirst && spinUntil(holds)))
      return;
    std::unique_lock lock(mutex);
    ++sleepers;
    wakeUp.wait(lock, holds);
    --sleepers;
  }

  void notify() {
    if (sleepers == 0)
      return;
    // A sleeper holds the mutex from its last look at the condition until it can be woken.
    mutex.lock();
    mutex.unlock();
    wakeUp.notify_all();
  }

private:
  /// A few times what it costs to sleep and be woken.
  static constexpr std::chrono::microseconds kSpinTime{200};

  template <typename Condition>
  static bool spinUntil(Condition holds) {
    auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!holds()) {
      if (std::chrono::steady_clock::now() > deadline)
        return false;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    return true;
  }

  std::atomic<int> sleepers = 0;
  std::mutex mutex;
  std::condition_variable wakeUp;
};

} // namespace mw
