#include "runtime/ThreadPool.h"

namespace mw {

ThreadPool::ThreadPool(int64_t threads, Waiting waiting)
    : waiting(waiting), workers(
                            threads - 1, [this](int worker) { serve(worker + 1); },
                            [this] {
                              stopping = true;
                              opened.notify();
                            }) {}

void ThreadPool::run(int64_t tasks, const Work &work) {
  if (tasks <= 1 || workers.size() == 0) {
    for (int64_t task = 0; task < tasks; ++task)
      work(task, 0);
    return;
  }
  current = &work;
  batch.open(tasks);
  opened.notify();
  drain(0);
  finished.waitUntil(waiting, [&] { return batch.isFinished(); });
}

void ThreadPool::runAndRethrow(int64_t tasks, const Work &work) {
  std::exception_ptr first;
  std::atomic_flag failed;
  run(tasks, [&](int64_t task, int thread) {
    try {
      work(task, thread);
    } catch (...) {
      if (!failed.test_and_set())
        first = std::current_exception();
    }
  });
  if (first)
    std::rethrow_exception(first);
}

void ThreadPool::drain(int thread) {
  if (batch.drain([&](int64_t task) { (*current)(task, thread); }))
    finished.notify();
}

void ThreadPool::serve(int thread) {
  while (!stopping) {
    opened.waitUntil(waiting, [&] { return batch.hasUnclaimed() || stopping; });
    drain(thread);
  }
}

} // namespace mw
