// A simulated GPU: its memory, and streams that run as late as their events allow.
//
// Nothing runs until the host or a peer waits for something, and then only what that depends on.
#pragma once

#include <cuda.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace simulator {

/// The value of an environment variable.
int64_t setting(const char *name, int64_t otherwise);
std::string textSetting(const char *name);
/// Says why a call is wrong, and gives its status.
template <typename Status>
Status refuse(Status status, const std::string &why) {
  std::fprintf(stderr, "CUDA simulator: %s\n", why.c_str());
  return status;
}
template <typename T>
CUresult give(T *to, T value) {
  *to = value;
  return CUDA_SUCCESS;
}
/// Prints only under --verbose.
void note(const std::string &what);
/// The folder that the processes of a job share.
std::string sharedFolder();

/// That of this thread's context. Faults if it has none.
CUcontext currentContext();
void setCurrentContext(CUcontext context);

int64_t totalMemory();
/// Takes so many of the GPU's bytes, or gives them back. False if it lacks them.
bool charge(CUcontext context, int64_t bytes);
/// New memory holds 0xFF, which is NaN. The host cannot follow its addresses.
CUdeviceptr allocate(size_t bytes);
bool release(CUdeviceptr address);
/// Where these bytes really are. Faults unless they are within one allocation, of this GPU if
/// `own`.
std::byte *locate(CUdeviceptr address, size_t bytes, bool own = true);
/// The allocation that holds these bytes: its address, and where it really is.
std::optional<std::pair<uint64_t, std::span<std::byte>>> allocationOf(CUdeviceptr address,
                                                                      size_t bytes);
inline std::byte *locate(const void *address, size_t bytes) {
  return locate(reinterpret_cast<CUdeviceptr>(address), bytes);
}

struct StreamWork {
  /// What it waits for in other streams comes first.
  std::vector<std::shared_ptr<StreamWork>> after;
  std::function<void()> action;
  CUcontext context;
  CUgraph graph = nullptr;
  /// How many of `after` are known to be done.
  size_t awaited = 0;
  std::atomic<bool> isDone = false;
  double finishedAt = 0;
};

/// Blocks while the stream's queue is full.
std::shared_ptr<StreamWork> enqueue(CUstream stream, std::function<void()> action);
/// The same for a kernel, a copy or a call of a library, which are counted.
std::shared_ptr<StreamWork> launch(CUstream stream, std::function<void()> action);
/// Does `work`, after all that it depends on.
void complete(const std::shared_ptr<StreamWork> &work);

/// Completes work on a thread of its own, as a GPU does while its host is busy with other things.
class Engine {
public:
  void pursue(std::shared_ptr<StreamWork> work);
  /// False if it is still busy after so long.
  bool becomesIdle(std::chrono::milliseconds patience);

private:
  void serve();

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::shared_ptr<StreamWork>> goals;
  bool isStarted = false;
};

/// Faults if one thread of this process has launched a collective and another has yet to. A call
/// that waits for running kernels while it holds the driver's lock could then wait for ever.
void requireNoHalfLaunchedCollective(const std::string &call);

} // namespace simulator

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these.
struct CUctx_st {
  /// Its number in the host, whichever GPUs this process sees.
  int gpu;
  /// Held while its work runs.
  std::recursive_mutex mutex;
  simulator::Engine engine;
  std::atomic<int64_t> usedBytes = 0, peakBytes = 0, launches = 0;
};

struct CUstream_st {
  CUcontext context;
  int priority = 0;
  /// What the next work comes after.
  std::vector<std::shared_ptr<simulator::StreamWork>> frontier;
  /// The launches that are not known to be done, and the work that the last query was about.
  std::deque<std::shared_ptr<simulator::StreamWork>> queue;
  std::shared_ptr<simulator::StreamWork> queried;
  /// The graph that it is being captured into.
  CUgraph graph = nullptr;
};

struct CUgraph_st {
  std::vector<CUstream> streams;
  /// The last is the end of the graph.
  std::vector<std::shared_ptr<simulator::StreamWork>> work;
  int64_t launches = 0;
  bool hasUrgentWork = false;
  /// One for each collective, to be called when the graph is launched.
  std::vector<std::function<void()>> collectives;
};
// NOLINTEND(readability-identifier-naming)
