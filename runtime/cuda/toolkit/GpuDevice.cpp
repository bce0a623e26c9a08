#include "runtime/cuda/toolkit/GpuDevice.h"

#include "runtime/Trace.h"
#include "support/Spelling.h"

#include <algorithm>
#include <cstring>

namespace mw::cuda {

/// Launching more steps than this one by one costs little beside their work.
constexpr int64_t kMostStepsInGraph = 20'000;
constexpr int64_t kElementsLoadedAtOnce = 1 << 22;

GpuDevice::GpuDevice(const DeviceSetting &setting, int64_t id, int ordinal, const Image &image,
                     std::shared_ptr<std::atomic<bool>> failed)
    : ScheduleWalker(setting, id), processes(setting.processes), failed(std::move(failed)),
      gpu(ordinal) {
  gpu.load(image);
  for (const Kernel &kernel : executable.kernels)
    for (auto &stages = functions.emplace_back(); const Kernel::Stage &stage : kernel.stages)
      stages.push_back(stage.gemm ? nullptr : gpu.function(stage.symbol, stage.sharedMemoryBytes));
  arrived.resize(executable.transfers.size());
  std::ranges::generate(arrived, [&] { return gpu.createEvent(); });

  allocateAll(setting.borrowed, [&](int64_t bytes) {
    return blocks.emplace_back(gpu.allocate(bytes), bytes).data();
  });
  // Only the arguments must start as zeros.
  for (std::span<std::byte> block : std::span(blocks).subspan(1))
    driver().cuMemsetD8Async(onGpu(block.data()), 0, block.size(), computing);
  Reserve reserve = Reserve::of(executable);
  counters = gpu.allocate(Reserve::kCounterBytes);
  staging = gpu.allocate(reserve.stagingBytes);
  if (reserve.blasBytes > 0)
    multiply = makeMultiplier(gpu, computing, reserve.blasBytes);
  driver().cuStreamSynchronize(computing);
}

void GpuDevice::connect(const Connector &connector) {
  gpu.enter();
  transport = connector(gpu, id, communicating);
  transferQueue.emplace(executable, id, gpu, communicating, staging, *transport);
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

GpuDevice::Counters GpuDevice::readCounters() {
  Counters read{};
  driver().cuMemcpyDtoHAsync(&read, onGpu(counters), sizeof(read), watching);
  driver().cuStreamSynchronize(watching);
  return read;
}

std::string GpuDevice::describePending() {
  const Transfer &transfer =
      executable.transfers[std::min<size_t>(readCounters().transfer, arrived.size() - 1)];
  std::vector<std::string> peers;
  for (int64_t member : executable.mesh.group(id, transfer.collective.axes))
    if (member != id)
      peers.push_back(std::to_string(member));
  return "device " + std::to_string(id) + " still waits for device " + join(peers, " or ") +
         " in " + transfer.describe(executable.mesh);
}

void GpuDevice::await() {
  if (!transport)
    return driver().cuStreamSynchronize(computing);
  auto isDone = [&] {
    CUresult status = driver().cuStreamQuery.unchecked(computing);
    transport->poll();
    if (status == CUDA_ERROR_NOT_READY && *failed)
      throw RunError("another device has failed");
    driver().cuStreamQuery.check(status == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : status);
    return status == CUDA_SUCCESS;
  };
  processes.await(isDone, [&] { return describePending(); });
}

//===------------------------------------------------------------------------------------------===//
// Runs
//===------------------------------------------------------------------------------------------===//

DeviceRecord GpuDevice::queueSchedule() {
  knownFlops = steps = 0;
  driver().cuMemsetD8Async(onGpu(counters), 0, sizeof(Counters), computing);
  DeviceRecord record = walk();
  record.flops = knownFlops;
  record.allocatedBytes += Reserve::of(executable).total();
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
  driver().cuGraphInstantiate(&graph, recorded, 0);
  gpu.own([this] { driver().cuGraphExecDestroy.unchecked(graph); });
}

CUevent GpuDevice::mark() {
  if (timers.size() == marks->size())
    timers.push_back(gpu.createEvent(/*timed=*/true));
  driver().cuEventRecord(timers[marks->size()], computing);
  return timers[marks->size()];
}

DeviceRecord GpuDevice::run(bool traces) try {
  gpu.enter();
  // The host reads the condition of a while loop or a branch, so no graph can hold one.
  if (!graph && steps > 0 && steps <= kMostStepsInGraph &&
      !hasStep<step::While, step::Branch>(executable.schedule) &&
      (!transport || transport->canBeCaptured()))
    capture();
  double begin = traceTime();
  if (traces) {
    marks.emplace();
    marks->emplace_back(nullptr, mark());
  }
  if (graph && !traces)
    driver().cuGraphLaunch(graph, computing);
  DeviceRecord record = graph && !traces ? captured : queueSchedule();
  await();
  record.flops += readCounters().flops;

  for (size_t index = 1; traces && index < marks->size(); ++index) {
    float milliseconds = 0;
    driver().cuEventElapsedTime(&milliseconds, (*marks)[index - 1].second, (*marks)[index].second);
    begin = record.trace
                .emplace_back(TraceEvent{(*marks)[index].first, begin, begin + 1000 * milliseconds})
                .end;
  }
  marks.reset();
  return record;
} catch (...) {
  *failed = true;
  throw;
}

void GpuDevice::execute(const step::Launch &launch) {
  std::vector<std::byte *> buffers;
  for (const Address &address : launch.buffers)
    buffers.push_back(resolve(address));
  std::byte *workspace = buffers.emplace_back(resolve(launch.shared));
  buffers.push_back(counters + offsetof(Counters, flops));
  std::vector<void *> parameters;
  for (std::byte *&buffer : buffers)
    parameters.push_back(static_cast<void *>(&buffer));
  auto addressOf = [&](const Gemm::Matrix &matrix) {
    return (matrix.buffer == Gemm::kWorkspace ? workspace : buffers.at(matrix.buffer)) +
           matrix.offset;
  };

  for (size_t index = 0; const Kernel::Stage &stage : executable.kernels[launch.kernel].stages) {
    if (CUfunction function = functions[launch.kernel][index++])
      Gpu::launch(function, stage.tasks, stage.threads, stage.sharedMemoryBytes, computing,
                  parameters);
    else
      multiply(*stage.gemm, addressOf(stage.gemm->a), addressOf(stage.gemm->b),
               addressOf(stage.gemm->c));
    knownFlops += stage.flops;
  }
}

void GpuDevice::execute(const step::Start &start) {
  driver().cuEventRecord(started, computing);
  driver().cuStreamWaitEvent(communicating, started, 0);
  driver().cuMemsetD32Async(onGpu(counters + offsetof(Counters, transfer)), start.transfer, 1,
                            communicating);
  transferQueue->queue(start.transfer, resolve(start.source), resolve(start.target));
  driver().cuEventRecord(arrived[start.transfer], communicating);
}

void GpuDevice::execute(const step::Wait &wait) {
  driver().cuStreamWaitEvent(computing, arrived[wait.transfer], 0);
}

void GpuDevice::execute(const step::Copy &copy) {
  if (resolve(copy.source) != resolve(copy.target))
    driver().cuMemcpyAsync(onGpu(resolve(copy.target)), onGpu(resolve(copy.source)), copy.bytes,
                           computing);
}

void GpuDevice::execute(const step::StoreDeviceId &store) {
  driver().cuMemsetD32Async(onGpu(resolve(store.target)), id, 1, computing);
  driver().cuMemsetD32Async(onGpu(resolve(store.target) + 4), 0, 1, computing);
}

void GpuDevice::finished(const Step &step) {
  ++steps;
  if (marks)
    marks->emplace_back(&step, mark());
}

} // namespace mw::cuda
