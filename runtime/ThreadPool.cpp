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
