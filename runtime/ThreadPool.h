// Runs numbered tasks on a fixed set of threads.
#pragma once

#include "runtime/Signal.h"
#include "runtime/TaskBatch.h"
#include "runtime/Threads.h"

namespace mw {

class ThreadPool {
public:
  /// The caller of `run` is one of the `threads`, with the number 0.
  ThreadPool(int64_t threads, Waiting waiting);

  using Work = std::function<void(int64_t task, int thread)>;

  /// Returns when all tasks are done. A free thread takes the lowest that is left, so tasks may
  /// wait for each other if there are no more of them than threads. One call at a time.
  void run(int64_t tasks, const Work &work);
  /// The same, for work that may throw. The first exception is thrown again at the end.
  void runAndRethrow(int64_t tasks, const Work &work);

private:
  void serve(int thread);
  void drain(int thread);

  Waiting waiting;
  const Work *current = nullptr;
  TaskBatch batch;
  std::atomic<bool> stopping = false;
  Signal opened, finished;
  Threads workers;
};

} // namespace mw
