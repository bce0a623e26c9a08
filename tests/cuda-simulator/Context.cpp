#include "tests/cuda-simulator/Context.h"

#include "Thread.h"
#include "support/Stopwatch.h"

#include <cstring>
#include <map>
#include <thread>
#include <utility>

namespace simulator {

/// No address with this bit is valid on the host.
constexpr CUdeviceptr kDeviceBit = CUdeviceptr{1} << 62;

static thread_local CUcontext current = nullptr;
static std::mutex memoryMutex;
/// The length and the owner of each allocation.
static std::map<CUdeviceptr, std::pair<size_t, CUcontext>> allocations;

std::string textSetting(const char *name) { return std::getenv(name) ? std::getenv(name) : ""; }

int64_t setting(const char *name, int64_t otherwise) {
  return std::getenv(name) ? std::stoll(std::getenv(name)) : otherwise;
}

void note(const std::string &what) {
  if (setting("SIMULATED_VERBOSE", 0) != 0)
    std::fprintf(stderr, "CUDA simulator: %s\n", what.c_str());
}

std::string sharedFolder() {
  std::string folder = textSetting("SIMULATED_MESSAGES");
  if (folder.empty())
    fault("this is simulated only under scripts/with-cuda-simulator");
  return folder;
}

CUcontext currentContext() {
  if (!current)
    fault("this thread has no current context");
  return current;
}

void setCurrentContext(CUcontext context) { current = context; }

int64_t totalMemory() { return setting("SIMULATED_MEBIBYTES", 80 << 10) << 20; }

bool charge(CUcontext context, int64_t bytes) {
  std::scoped_lock lock(memoryMutex);
  if (context->usedBytes + bytes > totalMemory())
    return false;
  context->peakBytes = std::max<int64_t>(context->peakBytes, context->usedBytes += bytes);
  return true;
}

CUdeviceptr allocate(size_t bytes) {
  void *memory = nullptr;
  if (!charge(currentContext(), static_cast<int64_t>(bytes)))
    return 0;
  if (::posix_memalign(&memory, 256, bytes) != 0)
    fault("the host is out of memory");
  std::memset(memory, 0xFF, bytes);
  std::scoped_lock lock(memoryMutex);
  return allocations
      .try_emplace(reinterpret_cast<CUdeviceptr>(memory) | kDeviceBit, bytes, currentContext())
      .first->first;
}

bool release(CUdeviceptr address) {
  std::scoped_lock lock(memoryMutex);
  auto allocation = allocations.extract(address);
  if (!allocation)
    return false;
  allocation.mapped().second->usedBytes -= static_cast<int64_t>(allocation.mapped().first);
  std::free(reinterpret_cast<void *>(address & ~kDeviceBit));
  return true;
}

std::byte *locate(CUdeviceptr address, size_t bytes, bool own) {
  std::scoped_lock lock(memoryMutex);
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin() ||
      address + bytes > std::prev(found)->first + std::prev(found)->second.first)
    fault("an access is outside all device memory");
  if (own && std::prev(found)->second.second != currentContext())
    fault("an access is to another GPU's memory");
  return reinterpret_cast<std::byte *>(address & ~kDeviceBit);
}

std::optional<std::pair<uint64_t, std::span<std::byte>>> allocationOf(CUdeviceptr address,
                                                                      size_t bytes) {
  std::scoped_lock lock(memoryMutex);
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return std::nullopt;
  auto [first, allocation] = *std::prev(after);
  if (address + bytes > first + allocation.first)
    return std::nullopt;
  return {{first, {reinterpret_cast<std::byte *>(first & ~kDeviceBit), allocation.first}}};
}

std::shared_ptr<StreamWork> enqueue(CUstream stream, std::function<void()> action) {
  if (!stream || stream->context != currentContext())
    fault("a stream is not of the current context");
  auto work = std::make_shared<StreamWork>(std::move(stream->frontier), std::move(action),
                                           stream->context, stream->graph);
  stream->frontier = {work};
  if (stream->graph) {
    stream->graph->work.push_back(work);
    return work;
  }
  if (!work->action)
    return work;
  std::deque<std::shared_ptr<StreamWork>> &queue = stream->queue;
  while (!queue.empty() && queue.front()->isDone)
    queue.pop_front();
  if (std::ssize(queue) >= setting("SIMULATED_QUEUE", 1024)) {
    note("a launch waits, since the queue is full");
    complete(queue.front());
  }
  return queue.emplace_back(work);
}

std::shared_ptr<StreamWork> launch(CUstream stream, std::function<void()> action) {
  std::shared_ptr<StreamWork> work = enqueue(stream, std::move(action));
  if (CUgraph graph = stream->graph) {
    ++graph->launches;
    graph->hasUrgentWork |= stream->priority < 0;
  } else {
    ++stream->context->launches;
  }
  return work;
}

void complete(const std::shared_ptr<StreamWork> &work) {
  static const mw::Stopwatch clock;
  // Chains are as long as a schedule, so this does not recurse.
  for (std::vector<std::shared_ptr<StreamWork>> path{work}; !path.empty();) {
    std::shared_ptr<StreamWork> top = path.back();
    std::scoped_lock lock(top->context->mutex);
    if (top->isDone) {
      path.pop_back();
    } else if (top->awaited < top->after.size()) {
      path.push_back(top->after[top->awaited]);
      // Another thread that comes here must not pass it before it is done.
      if (path.back()->isDone)
        ++top->awaited;
    } else {
      if (top->action)
        top->action();
      top->finishedAt = clock.seconds();
      top->isDone = true;
      if (!top->graph)
        top->after.clear();
    }
  }
}

void Engine::pursue(std::shared_ptr<StreamWork> work) {
  std::scoped_lock lock(mutex);
  // Contexts are never destroyed, so the thread may last until the process ends.
  if (!std::exchange(isStarted, true))
    std::thread([this] { serve(); }).detach();
  goals.push_back(std::move(work));
  changed.notify_all();
}

void Engine::serve() {
  for (std::unique_lock lock(mutex);;) {
    changed.wait(lock, [&] { return !goals.empty(); });
    std::shared_ptr<StreamWork> goal = goals.front();
    lock.unlock();
    complete(goal);
    lock.lock();
    goals.pop_front();
    changed.notify_all();
  }
}

bool Engine::becomesIdle(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex);
  return changed.wait_for(lock, patience, [&] { return goals.empty(); });
}

} // namespace simulator
