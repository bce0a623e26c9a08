// What the host threads of one instance's GPUs share: a barrier, and news of a failure.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace mw::cuda {

class LocalDevices {
public:
  LocalDevices(int64_t first, int64_t count) : first(first), count(count) {}

  /// Returns when all have called it.
  void meet();

  /// Calls `launch` together with this process's other members of the transfer's `group`, while no
  /// device queues anything else. Stages reach different transfers, so some may have to wait on.
  void launchTogether(int64_t device, size_t transfer, std::vector<int64_t> group,
                      const std::function<void()> &launch);
  /// Each device calls this when it has queued all of a run in which it launches together.
  void finishQueuing();

  /// Only the first failure is kept.
  void fail(const std::string &error);
  std::optional<std::string> failure() const;
  /// Throws a RunError if a device has failed, and so does each call that waits.
  void requireNoFailure() const;

private:
  struct Waiter {
    size_t transfer;
    std::vector<int64_t> group;
    bool isReleased = false;
  };

  void releaseWholeGroups();
  void waitUntil(std::unique_lock<std::mutex> &lock, const std::function<bool()> &holds);

  const int64_t first, count;
  int64_t arrivals = 0, finished = 0, launching = 0;
  std::map<int64_t, Waiter> waiters;
  std::optional<std::string> firstError;
  mutable std::mutex mutex;
  std::condition_variable changed;
};

} // namespace mw::cuda
