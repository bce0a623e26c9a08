// The driver's functions for devices, memory, streams, events and graphs.

#include "Context.h"
#include "Thread.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

using namespace simulator;

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these.
struct CUevent_st {
  std::mutex mutex;
  std::shared_ptr<StreamWork> work;
};

struct CUgraphExec_st {
  std::vector<std::shared_ptr<StreamWork>> work;
};
// NOLINTEND(readability-identifier-naming)

static CUresult queue(CUstream stream, std::function<void()> action) {
  enqueue(stream, std::move(action));
  return CUDA_SUCCESS;
}

template <typename T>
static CUresult give(T *to, T value) {
  *to = value;
  return CUDA_SUCCESS;
}

template <typename T>
static CUresult destroy(T *object) {
  delete object;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  return setting("SIMULATED_GPUS", 64) > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  thread_local std::string last;
  last = error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected"
                                       : "error " + std::to_string(error);
  return give(text, last.c_str());
}

CUresult cuDeviceGetCount(int *count) { return give(count, setting("SIMULATED_GPUS", 64)); }

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return ordinal >= 0 && ordinal < setting("SIMULATED_GPUS", 64) ? give(device, ordinal)
                                                                 : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  int capability = setting("SIMULATED_CAPABILITY", 80);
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

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  *uuid = {};
  std::memcpy(uuid->bytes, &device, sizeof(device));
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  static std::mutex mutex;
  static auto *const contexts = new std::map<int, CUctx_st>;
  std::scoped_lock lock(mutex);
  return give(context, &contexts->try_emplace(device, device).first->second);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }

CUresult cuCtxSetCurrent(CUcontext context) {
  setCurrentContext(context);
  return CUDA_SUCCESS;
}

//===------------------------------------------------------------------------------------------===//
// Memory
//===------------------------------------------------------------------------------------------===//

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  currentContext();
  return give(free, *total = size_t{16} << 30);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  if (bytes == 0)
    return refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
  *address = allocate(bytes);
  return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
  return release(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return queue(stream, [=, place = locate(to, count)] { std::memset(place, value, count); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  if (to % 4 != 0)
    return refuse(CUDA_ERROR_INVALID_VALUE, "a misaligned memset");
  return queue(stream, [=, place = locate(to, 4 * count)] {
    std::fill_n(reinterpret_cast<unsigned *>(place), count, value);
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  if (to < from + bytes && from < to + bytes)
    fault("a copy overlaps itself");
  return queue(stream, [bytes, to = locate(to, bytes, false), from = locate(from, bytes, false)] {
    std::memcpy(to, from, bytes);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  return queue(stream, [=, to = locate(to, bytes)] { std::memcpy(to, from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return queue(stream, [=, from = locate(from, bytes)] { std::memcpy(to, from, bytes); });
}

//===------------------------------------------------------------------------------------------===//
// Streams and events
//===------------------------------------------------------------------------------------------===//

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned, int) {
  return give(stream, new CUstream_st{currentContext()});
}
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }

CUresult cuStreamSynchronize(CUstream stream) {
  if (stream->graph)
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                  "a wait for a stream that is being captured");
  complete(enqueue(stream, nullptr));
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) { return cuStreamSynchronize(stream); }

CUresult cuEventCreate(CUevent *event, unsigned) { return give(event, new CUevent_st); }
CUresult cuEventDestroy(CUevent event) { return destroy(event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  std::scoped_lock lock(event->mutex);
  event->work = enqueue(stream, nullptr);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  std::scoped_lock lock(event->mutex);
  if (!event->work)
    return CUDA_SUCCESS;
  if (CUgraph graph = event->work->graph; graph && !stream->graph && !graph->streams.empty()) {
    graph->streams.push_back(stream);
    stream->graph = graph;
    complete(std::make_shared<StreamWork>(std::exchange(stream->frontier, {}), nullptr,
                                          stream->context));
  }
  if (event->work->graph != stream->graph)
    return refuse(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a wait crosses the edge of a capture");
  stream->frontier.insert(stream->frontier.begin(), event->work);
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  if (!start->work || !end->work || !start->work->isDone || !end->work->isDone)
    return CUDA_ERROR_NOT_READY;
  return give(milliseconds,
              static_cast<float>(1000 * (end->work->finishedAt - start->work->finishedAt)));
}

//===------------------------------------------------------------------------------------------===//
// Graphs
//===------------------------------------------------------------------------------------------===//

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  if (CUresult status = cuStreamSynchronize(stream); status != CUDA_SUCCESS)
    return status;
  stream->frontier.clear();
  return give(&stream->graph, new CUgraph_st{{stream}});
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  *graph = stream->graph;
  // Work is listed after all that it waits for, so one pass back finds what the end waits for.
  enqueue(stream, nullptr)->isDone = true;
  for (auto work = (*graph)->work.rbegin(); work != (*graph)->work.rend(); ++work) {
    if (!(*work)->isDone)
      return refuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                    "a captured stream does not rejoin the first");
    for (const std::shared_ptr<StreamWork> &earlier : (*work)->after)
      earlier->isDone = true;
  }
  for (CUstream each : std::exchange((*graph)->streams, {}))
    *each = {each->context};
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *instance, CUgraph graph, unsigned long long) {
  return give(instance, new CUgraphExec_st{graph->work});
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  if (setting("SIMULATED_VERBOSE", 0) != 0)
    std::fputs("CUDA simulator: a graph is launched\n", stderr);
  return queue(stream, [instance] {
    for (const std::shared_ptr<StreamWork> &work : instance->work) {
      work->awaited = 0;
      work->isDone = false;
    }
    complete(instance->work.back());
  });
}

CUresult cuGraphExecDestroy(CUgraphExec instance) { return destroy(instance); }

CUresult cuGraphDestroy(CUgraph graph) {
  // Otherwise each would destroy its predecessor recursively, and overflow the stack.
  for (const std::shared_ptr<StreamWork> &work : graph->work)
    work->after.clear();
  return destroy(graph);
}
