// A progress line on the terminal.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace mw {

/// Once the outermost instance has lived for a second, a line on standard error shows its text and
/// the elapsed time. The destructor erases the line.
class StatusLine {
public:
  /// Turns the line on. It is off by default, so that a library prints nothing.
  static void showOnTerminal();

  explicit StatusLine(std::string what);
  StatusLine(const StatusLine &) = delete;
  StatusLine &operator=(const StatusLine &) = delete;
  ~StatusLine();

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
