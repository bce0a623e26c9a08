#include "tests/cuda-simulator/Context.h"

#include "Thread.h"
#include "support/Stopwatch.h"

#include <cstring>
#include <map>

namespace simulator {

/// No address with this bit is valid on the host.
constexpr CUdeviceptr kDeviceBit = CUdeviceptr{1} << 62;

static thread_local CUcontext current = nullptr;
static std::mutex memoryMutex;
/// The length and the owner of each allocation.
static std::map<CUdeviceptr, std::pair<size_t, CUcontext>> allocations;

int setting(const char *name, int otherwise) {
  return std::getenv(name) ? std::stoi(std::getenv(name)) : otherwise;
}

CUcontext currentContext() {
  if (!current)
    fault("this thread has no current context");
  return current;
}

void setCurrentContext(CUcontext context) { current = context; }

CUdeviceptr allocate(size_t bytes) {
  void *memory = nullptr;
  if (::posix_memalign(&memory, 256, bytes) != 0)
    return 0;
  std::memset(memory, 0xFF, bytes);
  std::scoped_lock lock(memoryMutex);
  return allocations
      .try_emplace(reinterpret_cast<CUdeviceptr>(memory) | kDeviceBit, bytes, currentContext())
      .first->first;
}

bool release(CUdeviceptr address) {
  std::scoped_lock lock(memoryMutex);
  if (allocations.erase(address) == 0)
    return false;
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

std::shared_ptr<StreamWork> enqueue(CUstream stream, std::function<void()> action) {
  if (!stream || stream->context != currentContext())
    fault("a stream is not of the current context");
  auto work = std::make_shared<StreamWork>(std::move(stream->frontier), std::move(action),
                                           stream->context, stream->graph);
  stream->frontier = {work};
  if (stream->graph)
    stream->graph->work.push_back(work);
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

} // namespace simulator
