// The driver's functions for devices and memory.

#include "Context.h"
#include "Thread.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstring>
#include <map>
#include <numeric>
#include <set>
#include <sstream>

using namespace simulator;

static CUresult queue(CUstream stream, std::function<void()> action) {
  enqueue(stream, std::move(action));
  return CUDA_SUCCESS;
}

/// The host's GPUs that this process sees. The list ends at the first entry that is not one.
static std::vector<int> visibleGpus() {
  std::vector<int> gpus(setting("SIMULATED_GPUS", 64));
  std::iota(gpus.begin(), gpus.end(), 0);
  if (!std::getenv("CUDA_VISIBLE_DEVICES"))
    return gpus;
  std::vector<int> listed;
  std::istringstream list(textSetting("CUDA_VISIBLE_DEVICES"));
  for (int gpu = 0; list >> gpu && gpu >= 0 && gpu < std::ssize(gpus); list.ignore())
    listed.push_back(gpu);
  return listed;
}

CUresult cuDriverGetVersion(int *version) {
  return give(version, static_cast<int>(setting("SIMULATED_DRIVER", 13000)));
}

CUresult cuInit(unsigned) { return visibleGpus().empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult error, const char **text) {
  thread_local std::string last;
  last = error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected"
                                       : "error " + std::to_string(error);
  return give(text, last.c_str());
}

CUresult cuDeviceGetCount(int *count) {
  return give(count, static_cast<int>(visibleGpus().size()));
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  std::vector<int> gpus = visibleGpus();
  return ordinal >= 0 && ordinal < std::ssize(gpus) ? give(device, gpus[ordinal])
                                                    : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  auto capability = static_cast<int>(setting("SIMULATED_CAPABILITY", 80));
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return give(value, capability / 10);
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return give(value, capability % 10);
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return give(value, capability == 80 ? 166912 : capability == 90 ? 232448 : 101376);
  default:
    return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDeviceGetName(char *name, int length, CUdevice) {
  std::snprintf(name, length, "Simulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid,
                            CUdevice device) { // NOLINT(readability-identifier-naming)
  *uuid = {};
  std::memcpy(uuid->bytes, &device, sizeof(device));
  return CUDA_SUCCESS;
}

static std::mutex contextsMutex;
static auto *const contexts = new std::map<int, CUctx_st>;

/// In exclusive mode a GPU belongs to the first process that asks, until that ends.
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  std::scoped_lock lock(contextsMutex);
  if (!contexts->contains(device) && setting("SIMULATED_EXCLUSIVE", 0) != 0) {
    std::string claim = sharedFolder() + "/gpu-" + std::to_string(device);
    if (::flock(::open(claim.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600), LOCK_EX | LOCK_NB) != 0)
      return refuse(CUDA_ERROR_DEVICE_UNAVAILABLE, "another process has a context on this GPU");
  }
  return give(context, &contexts->try_emplace(device, device).first->second);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  std::scoped_lock lock(contextsMutex);
  const CUctx_st &context = contexts->at(device);
  note("GPU " + std::to_string(device) + " has had " + std::to_string(context.launches) +
       " launches and a peak of " + std::to_string(context.peakBytes) + " bytes");
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  setCurrentContext(context);
  return CUDA_SUCCESS;
}

//===------------------------------------------------------------------------------------------===//
// Memory
//===------------------------------------------------------------------------------------------===//

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  *total = totalMemory();
  return give<size_t>(free, totalMemory() - currentContext()->usedBytes);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  if (bytes == 0)
    return refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
  *address = allocate(bytes);
  return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/// It waits for the work that is running.
CUresult cuMemFree(CUdeviceptr address) {
  if (!currentContext()->engine.becomesIdle(std::chrono::minutes(5)))
    fault("memory is freed while a kernel waits for a peer");
  return release(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/// The host's memory that streams can reach, at the same addresses.
static std::set<void *> mappedBlocks;

CUresult cuMemHostAlloc(void **block, size_t bytes, unsigned flags) {
  *block = std::memset(std::malloc(bytes), 0xFF, bytes);
  std::scoped_lock lock(contextsMutex);
  if ((flags & CU_MEMHOSTALLOC_DEVICEMAP) != 0)
    mappedBlocks.insert(*block);
  return CUDA_SUCCESS;
}

static bool isMapped(void *block) {
  std::scoped_lock lock(contextsMutex);
  return mappedBlocks.contains(block);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *block, unsigned) {
  return isMapped(block) ? give(address, reinterpret_cast<CUdeviceptr>(block))
                         : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFreeHost(void *block) {
  currentContext()->engine.becomesIdle(std::chrono::minutes(5));
  std::scoped_lock lock(contextsMutex);
  mappedBlocks.erase(block);
  std::free(block);
  return CUDA_SUCCESS;
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr to, cuuint32_t value, unsigned) {
  if (to % 4 != 0)
    return refuse(CUDA_ERROR_INVALID_VALUE, "a misaligned write");
  auto *word = reinterpret_cast<cuuint32_t *>(to);
  if (!isMapped(word))
    word = reinterpret_cast<cuuint32_t *>(locate(to, sizeof(value)));
  return queue(stream, [=] { std::atomic_ref(*word).store(value); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return queue(stream, [=, place = locate(to, count)] { std::memset(place, value, count); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  if (to < from + bytes && from < to + bytes)
    fault("a copy overlaps itself");
  launch(stream, [bytes, to = locate(to, bytes, false), from = locate(from, bytes, false)] {
    std::memcpy(to, from, bytes);
  });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  return queue(stream, [=, to = locate(to, bytes)] { std::memcpy(to, from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return queue(stream, [=, from = locate(from, bytes)] { std::memcpy(to, from, bytes); });
}
