#include "support/StatusLine.h"

#include "support/Stopwatch.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>

namespace mw {

/// True if standard error is a terminal and no instance owns the line.
static std::atomic<bool> lineIsFree = false;

void StatusLine::showOnTerminal() { lineIsFree = ::isatty(STDERR_FILENO) != 0; }

StatusLine::StatusLine(std::string what) : text(std::move(what)) {
  if (lineIsFree.exchange(false))
    shower = std::thread([this] { show(); });
}

StatusLine::~StatusLine() {
  if (!shower.joinable())
    return;
  {
    std::scoped_lock lock(mutex);
    isOver = true;
  }
  ended.notify_one();
  shower.join();
  lineIsFree = true;
}

void StatusLine::update(std::string what) {
  std::scoped_lock lock(mutex);
  text = std::move(what);
}

void StatusLine::show() {
  Stopwatch watch;
  std::unique_lock lock(mutex);
  bool isShown = false;
  for (; !ended.wait_for(lock, std::chrono::seconds(1), [&] { return isOver; }); isShown = true)
    std::fprintf(stderr, "\r%s, %.0f s\033[K", text.c_str(), watch.seconds());
  if (isShown)
    std::fputs("\r\033[K", stderr);
}

} // namespace mw
