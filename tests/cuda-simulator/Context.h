// A simulated GPU: its memory, and streams that run as late as their events allow.
//
// Nothing runs until the host waits for something, and then only what that depends on.
#pragma once

#include <atomic>
#include <cuda.h>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace simulator {

/// The value of an environment variable.
int setting(const char *name, int otherwise);
/// Says why a call is wrong, and gives its status.
template <typename Status>
Status refuse(Status status, const std::string &why) {
  std::fprintf(stderr, "CUDA simulator: %s\n", why.c_str());
  return status;
}

/// That of this thread's context. Faults if it has none.
CUcontext currentContext();
void setCurrentContext(CUcontext context);

/// New memory holds 0xFF, which is NaN. The host cannot follow its addresses.
CUdeviceptr allocate(size_t bytes);
bool release(CUdeviceptr address);
/// Where these bytes really are. Faults unless they are within one allocation, of this GPU if
/// `own`.
std::byte *locate(CUdeviceptr address, size_t bytes, bool own = true);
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

std::shared_ptr<StreamWork> enqueue(CUstream stream, std::function<void()> action);
/// Does `work`, after all that it depends on.
void complete(const std::shared_ptr<StreamWork> &work);

} // namespace simulator

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these.
struct CUctx_st {
  int ordinal;
  /// Held while its work runs.
  std::recursive_mutex mutex;
};

struct CUstream_st {
  CUcontext context;
  /// What the next work comes after.
  std::vector<std::shared_ptr<simulator::StreamWork>> frontier;
  /// The graph that it is being captured into.
  CUgraph graph = nullptr;
};

struct CUgraph_st {
  std::vector<CUstream> streams;
  /// The last is the end of the graph.
  std::vector<std::shared_ptr<simulator::StreamWork>> work;
};
// NOLINTEND(readability-identifier-naming)
