// Shows on a terminal what long work is going on.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace mw {

/// While the outermost one lives, and once it has taken a second, a line of standard error says
/// what it is and for how long. The line is gone afterwards.
class Activity {
public:
  /// A library shows nothing unless its program asks.
  static void showOnTerminal();

  explicit Activity(std::string what);
  Activity(const Activity &) = delete;
  Activity &operator=(const Activity &) = delete;
  ~Activity();

  /// From any thread.
  void update(std::string what);

private:
  void show();

  std::mutex mutex;
  std::condition_variable ended;
  std::string text;
  bool isOver = false;
  std::thread shower;
};

} // namespace mw
