// What the host threads of one instance's GPUs share: a barrier, and news of a failure.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>

namespace mw::cuda {

class LocalDevices {
public:
  explicit LocalDevices(int64_t count) : count(count) {}

  /// Returns when all have called it.
  void meet();

  /// Only the first failure is kept.
  void fail(const std::string &error);
  std::optional<std::string> failure() const;
  /// Throws a RunError if a device has failed, and so does `meet`.
  void requireNoFailure() const;

private:
  const int64_t count;
  int64_t arrivals = 0;
  std::optional<std::string> firstError;
  mutable std::mutex mutex;
  std::condition_variable changed;
};

} // namespace mw::cuda
