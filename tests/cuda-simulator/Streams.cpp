// The driver's functions for streams, events and graphs.

#include "Context.h"
#include "Thread.h"

#include <utility>

using namespace simulator;

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these.
struct CUevent_st {
  std::mutex mutex;
  std::shared_ptr<StreamWork> work;
};

struct CUgraphExec_st {
  CUgraph_st graph;
};
// NOLINTEND(readability-identifier-naming)

template <typename T>
static CUresult destroy(T *object) {
  delete object;
  return CUDA_SUCCESS;
}

//===------------------------------------------------------------------------------------------===//
// Streams and events
//===------------------------------------------------------------------------------------------===//

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned, int priority) {
  return give(stream, new CUstream_st{currentContext(), priority});
}
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }

CUresult cuStreamSynchronize(CUstream stream) {
  if (stream->graph)
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                  "a wait for a stream that is being captured");
  complete(enqueue(stream, nullptr));
  return CUDA_SUCCESS;
}

/// The first query after new work is never ready, and sets the GPU going.
CUresult cuStreamQuery(CUstream stream) {
  if (stream->graph)
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                  "a query of a stream that is being captured");
  if (stream->frontier != std::vector{stream->queried}) {
    stream->context->engine.pursue(stream->queried = enqueue(stream, nullptr));
    return CUDA_ERROR_NOT_READY;
  }
  // A caller that spins would otherwise take the core that the engine needs.
  stream->context->engine.becomesIdle(std::chrono::milliseconds(20));
  return stream->queried->isDone ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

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

// The only version that drivers before 12.8 have.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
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
    *each = {each->context, each->priority};
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *instance, CUgraph graph, unsigned long long flags) {
  if (graph->hasUrgentWork && (flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY) == 0)
    return refuse(CUDA_ERROR_INVALID_VALUE, "a graph would lose the priorities of its streams");
  requireNoHalfLaunchedCollective("cuGraphInstantiate");
  return give(instance, new CUgraphExec_st{*graph});
}

CUresult cuGraphUpload(CUgraphExec, CUstream) {
  requireNoHalfLaunchedCollective("cuGraphUpload");
  return CUDA_SUCCESS;
}

/// NCCL's manual warns that this may block, so with collectives it does.
CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  CUgraph graph = &instance->graph;
  note("a graph is launched, of " + std::to_string(graph->launches) + " launches");
  for (const std::function<void()> &launched : graph->collectives)
    launched();
  std::shared_ptr<StreamWork> whole = enqueue(stream, [graph] {
    for (const std::shared_ptr<StreamWork> &work : graph->work) {
      work->awaited = 0;
      work->isDone = false;
    }
    complete(graph->work.back());
  });
  if (!graph->collectives.empty())
    complete(whole);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec instance) { return destroy(instance); }

CUresult cuGraphDestroy(CUgraph graph) {
  // Otherwise each would destroy its predecessor recursively, and overflow the stack.
  for (const std::shared_ptr<StreamWork> &work : graph->work)
    work->after.clear();
  return destroy(graph);
}
