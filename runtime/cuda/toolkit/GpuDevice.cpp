#include "runtime/cuda/toolkit/GpuDevice.h"

#include "runtime/Launches.h"
#include "runtime/Trace.h"
#include "runtime/cuda/Watchdog.h"
#include "support/Stopwatch.h"
#include "support/Switch.h"

#include <algorithm>
#include <cstring>
#include <thread>

namespace mw::cuda {

constexpr int64_t kElementsLoadedAtOnce = 1 << 22;

/// The host reads the condition of a while loop or a branch.
static bool hasConditions(const Executable &executable) {
  return hasStep<step::While, step::Branch>(executable.schedule);
}

/// NCCL needs all ranks to decide alike, so this depends on the executable and not on the device.
static bool suitsGraph(const Executable &executable) {
  // A graph takes GPU memory for each node, and a longer schedule gains little from one.
  constexpr int64_t kMostLaunchesInGraph = 10'000;
  return !hasConditions(executable) && countLaunches(executable) <= kMostLaunchesInGraph;
}

GpuDevice::GpuDevice(const DeviceSetting &setting, int64_t id, int ordinal, const Images &images,
                     std::shared_ptr<LocalDevices> local)
    : ScheduleWalker(setting, id), processes(setting.processes), local(std::move(local)),
      gpu(ordinal), kernels(loadKernels(gpu, computing, executable, images)),
      wantsGraph(isSwitchedOn("MESHWRIGHT_CUDA_GRAPHS")) {
  allocateAll(setting.borrowed, [&](int64_t bytes) {
    return blocks.emplace_back(gpu.allocate(bytes), bytes).data();
  });
  // Only the arguments must start as zeros.
  for (std::span<std::byte> block : std::span(blocks).subspan(1))
    driver().cuMemsetD8Async(onGpu(block.data()), 0, block.size(), computing);
  counters = gpu.allocate(Reserve::kCounterBytes);
  Counters first{.flops = 0, .deviceId = id};
  driver().cuMemcpyHtoDAsync(onGpu(counters), &first, sizeof(first), computing);
  staging = gpu.allocate(reserve.stagingBytes);
  if (reserve.blasBytes > 0)
    multiply = makeMultiplier(gpu, computing, reserve.blasBytes);
  driver().cuStreamSynchronize(computing);
}

void GpuDevice::connect(const Connector &connector, const GpuDevice *lender) try {
  gpu.enter();
  Watchdog watchdog(
      processes, *local, [] { return 0; },
      [&] {
        return "device " + std::to_string(id) + " still waits for its peers in joining the GPUs";
      });
  communication.emplace(executable, id, gpu, computing, staging,
                        connector(gpu, id, lender ? lender->transport() : nullptr), *local);
} catch (const std::exception &error) {
  local->fail(error.what());
  throw;
}

//===------------------------------------------------------------------------------------------===//
// Between the host and the GPU
//===------------------------------------------------------------------------------------------===//

void GpuDevice::fill(std::byte value) {
  gpu.enter();
  filler = value;
  for (std::span<std::byte> block : blocks)
    driver().cuMemsetD8Async(onGpu(block.data()), static_cast<unsigned char>(value), block.size(),
                             computing);
  driver().cuStreamSynchronize(computing);
}

/// The padding between the loaded elements is written too.
void GpuDevice::load(size_t argument, const HostTensor &tensor, const Intersection &ours) {
  gpu.enter();
  DType dtype = executable.arguments[argument].spec.dtype;
  int64_t width = byteWidth(dtype);
  for (int64_t first = 0; first < ours.size(); first += kElementsLoadedAtOnce) {
    std::optional<int64_t> low;
    onHost.clear();
    ours.forEachContiguous(first, std::min(kElementsLoadedAtOnce, ours.size() - first),
                           [&](int64_t from, int64_t to, int64_t length) {
                             low = low.value_or(to);
                             onHost.resize((to + length - *low) * width, filler);
                             convertElements(tensor.dtype,
                                             tensor.data.get() + from * byteWidth(tensor.dtype),
                                             dtype, &onHost[(to - *low) * width], length);
                           });
    driver().cuMemcpyHtoDAsync(onGpu(arguments[argument] + *low * width), onHost.data(),
                               onHost.size(), computing);
    driver().cuStreamSynchronize(computing);
  }
}

const std::byte *GpuDevice::view(const Address &address, int64_t bytes) {
  gpu.enter();
  await();
  onHost.resize(bytes);
  driver().cuMemcpyDtoHAsync(onHost.data(), onGpu(resolve(address)), bytes, computing);
  driver().cuStreamSynchronize(computing);
  return onHost.data();
}

int64_t GpuDevice::takeCountedFlops() {
  Counters read{};
  driver().cuMemcpyDtoHAsync(&read, onGpu(counters), sizeof(read), computing);
  driver().cuStreamSynchronize(computing);
  return read.flops - std::exchange(countedFlops, read.flops);
}

/// With peers it polls, since a collective whose peer has failed never ends.
void GpuDevice::await() {
  if (!communication)
    return driver().cuStreamSynchronize(computing);
  constexpr double kSecondsOfSpinning = 0.05;
  for (Stopwatch watch;;) {
    CUresult status = driver().cuStreamQuery.unchecked(computing);
    communication->transport().poll();
    if (status != CUDA_ERROR_NOT_READY)
      return driver().cuStreamQuery.check(status);
    local->requireNoFailure();
    if (watch.seconds() < kSecondsOfSpinning)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

//===------------------------------------------------------------------------------------------===//
// Runs
//===------------------------------------------------------------------------------------------===//

DeviceRecord GpuDevice::queueSchedule() {
  knownFlops = 0;
  DeviceRecord record = walk();
  record.flops = knownFlops;
  record.allocatedBytes += reserve.total();
  record.simulated = gpu.name().starts_with("Simulated");
  return record;
}

/// Shapes are static and all else is in the GPU's memory, so every run queues the same.
void GpuDevice::capture() {
  driver().cuStreamBeginCapture(computing, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  captured = queueSchedule();
  CUgraph recorded = nullptr;
  driver().cuStreamEndCapture(computing, &recorded);
  gpu.own([recorded] { driver().cuGraphDestroy.unchecked(recorded); });
  // Without this flag, collectives would lose the priority of their stream.
  driver().cuGraphInstantiate(&graph, recorded, CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  gpu.own([this] { driver().cuGraphExecDestroy.unchecked(graph); });
  // These calls may wait for running kernels, so no thread launches until all have made them.
  driver().cuGraphUpload(graph, computing);
  driver().cuStreamSynchronize(computing);
  local->meet();
}

CUevent GpuDevice::mark() {
  if (timers.size() == marks->size())
    timers.push_back(gpu.createEvent(/*timed=*/true));
  driver().cuEventRecord(timers[marks->size()], computing);
  return timers[marks->size()];
}

DeviceRecord GpuDevice::run(bool traces) try {
  gpu.enter();
  std::optional<Watchdog> watchdog;
  if (communication) {
    // A condition may lead to a kernel that no earlier run has loaded.
    communication->beginRun(/*mayLoadKernels=*/!hasRun || hasConditions(executable));
    watchdog.emplace(
        processes, *local, [&] { return communication->progress(); },
        [&] { return communication->describePending(); });
  }
  if (std::exchange(hasRun, true) && !traces && std::exchange(wantsGraph, false) &&
      (!communication || communication->transport().canBeCaptured()) && suitsGraph(executable))
    capture();

  double begin = traceTime();
  if (traces) {
    marks.emplace();
    marks->emplace_back(nullptr, mark());
  }
  if (graph && !traces)
    driver().cuGraphLaunch(graph, computing);
  DeviceRecord record = graph && !traces ? captured : queueSchedule();
  if (communication)
    communication->finishQueuing();
  await();
  record.flops += takeCountedFlops();

  for (size_t index = 1; traces && index < marks->size(); ++index) {
    float milliseconds = 0;
    driver().cuEventElapsedTime(&milliseconds, (*marks)[index - 1].second, (*marks)[index].second);
    begin = record.trace
                .emplace_back(TraceEvent{(*marks)[index].first, begin, begin + 1000 * milliseconds})
                .end;
  }
  marks.reset();
  return record;
} catch (const std::exception &error) {
  local->fail(error.what());
  throw;
}

void GpuDevice::execute(const step::Launch &launch) {
  StageArguments given{{}, resolve(launch.shared), counters + offsetof(Counters, flops)};
  for (const Address &address : launch.buffers)
    given.buffers.push_back(resolve(address));
  for (const LoadedStage &loaded : kernels[launch.kernel]) {
    if (loaded.function)
      loaded.launch(given, computing);
    else
      multiply(*loaded.stage.gemm, [&](const Gemm::Matrix &matrix) {
        return given.addressOf(matrix.buffer, matrix.offset);
      });
    knownFlops += loaded.stage.flops;
    ++launches;
  }
}

void GpuDevice::execute(const step::Start &start) {
  launches += communication->start(
      {start.transfer, onGpu(resolve(start.source)), onGpu(resolve(start.target))});
}

void GpuDevice::execute(const step::Wait &wait) { launches += communication->wait(wait.transfer); }

void GpuDevice::copyBytes(const std::byte *source, std::byte *target, int64_t bytes) {
  if (source == target)
    return;
  driver().cuMemcpyAsync(onGpu(target), onGpu(source), bytes, computing);
  ++launches;
}

void GpuDevice::execute(const step::Copy &copy) {
  copyBytes(resolve(copy.source), resolve(copy.target), copy.bytes);
}

void GpuDevice::execute(const step::StoreDeviceId &store) {
  copyBytes(counters + offsetof(Counters, deviceId), resolve(store.target), sizeof(id));
}

void GpuDevice::finished(const Step &step) {
  if (marks)
    marks->emplace_back(&step, mark());
}

} // namespace mw::cuda
