#include "runtime/cpu/CpuDevice.h"

#include "runtime/MappedMemory.h"
#include "runtime/ScheduleWalker.h"
#include "runtime/SystemCores.h"
#include "runtime/SystemMemory.h"
#include "runtime/ThreadPool.h"
#include "runtime/Trace.h"
#include "runtime/cpu/Features.h"
#include "runtime/cpu/InProcessCommunicator.h"
#include "runtime/cpu/KernelLibrary.h"
#include "runtime/network/NetworkCommunicator.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace mw {
namespace {

/// How many elements, or bytes, one task of a bulk copy takes.
constexpr int64_t kCopyTaskSize = 1 << 19;

/// What all devices of a process use.
struct ProcessResources {
  explicit ProcessResources(const DeviceSetting &setting)
      : library(setting.executable),
        waiting(setting.range.count() * setting.threadsPerDevice <= setting.processes.cores()
                    ? Waiting::SpinFirst
                    : Waiting::Sleep) {
    const Executable &executable = setting.executable;
    int64_t helpers =
        executable.transfers.empty() ? 0 : std::min<int64_t>(setting.range.count(), usableCores());
    communicator =
        setting.processes.hasNetwork()
            ? makeNetworkCommunicator(setting.processes, executable.mesh, executable.transfers)
            : makeInProcessCommunicator(executable.mesh, executable.transfers,
                                        static_cast<int>(helpers), waiting);
  }

  KernelLibrary library;
  Waiting waiting;
  std::unique_ptr<Communicator> communicator;
};

class CpuDevice final : public ScheduleWalker {
public:
  CpuDevice(const DeviceSetting &setting, int64_t id, std::shared_ptr<ProcessResources> given)
      : ScheduleWalker(setting, id), shared(std::move(given)),
        pool(setting.threadsPerDevice, shared->waiting) {
    auto allocate = [&](int64_t bytes) { return blocks.emplace_back(bytes).data(); };
    allocateAll(setting.borrowed, allocate);
    for (int thread = 0; thread < setting.threadsPerDevice; ++thread)
      threadStates.push_back({allocate(workspaceBytes(executable))});
  }

  void fill(std::byte value) override {
    for (const MappedMemory &block : blocks)
      std::fill_n(block.data(), block.size(), value);
  }

  void load(size_t argument, const HostTensor &tensor, const Intersection &ours) override {
    DType dtype = executable.arguments[argument].spec.dtype;
    inChunks(ours.size(), [&](int64_t first, int64_t count) {
      ours.forEachContiguous(first, count, [&](int64_t from, int64_t to, int64_t length) {
        convertElements(tensor.dtype, tensor.data.get() + from * byteWidth(tensor.dtype), dtype,
                        arguments[argument] + to * byteWidth(dtype), length);
      });
    });
  }

  const std::byte *view(const Address &address, int64_t) override { return resolve(address); }

  DeviceRecord run(bool traces) override {
    lastTime = traces ? std::optional(traceTime()) : std::nullopt;
    DeviceRecord record = walk();
    for (ThreadState &state : threadStates) {
      record.flops += std::exchange(state.flops, 0);
      record.allocatedBytes += workspace;
    }
    record.trace = std::exchange(trace, {});
    return record;
  }

private:
  /// On a cache line of its own, since its thread adds to it after every task.
  struct alignas(kBufferAlignment) ThreadState {
    std::byte *workspace;
    int64_t flops = 0;
  };

  /// Runs `work(first, count)` on the pool's threads, over chunks of the range from 0 to `size`.
  template <typename Work>
  void inChunks(int64_t size, Work work) {
    pool.run(ceilDiv(size, kCopyTaskSize), [&](int64_t task, int) {
      int64_t first = task * kCopyTaskSize;
      work(first, std::min(kCopyTaskSize, size - first));
    });
  }

  void execute(const step::Launch &launch) override {
    launchBuffers.clear();
    for (const Address &address : launch.buffers)
      launchBuffers.push_back(resolve(address));
    std::byte *common = resolve(launch.shared);

    const std::vector<Kernel::Stage> &stages = executable.kernels[launch.kernel].stages;
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      KernelFunction function = shared->library.function(launch.kernel, stage);
      auto work = [&](int64_t task, int thread) {
        ThreadState &state = threadStates[thread];
        if (!interruption.skipsKernels())
          state.flops += function(launchBuffers.data(), common, state.workspace, task);
      };
      pool.run(stages[stage].tasks, std::ref(work)); // By reference, so that nothing is allocated.
      ++launches;
    }
  }

  void execute(const step::Start &start) override {
    shared->communicator->start(id, start.transfer, resolve(start.source), resolve(start.target));
    ++launches;
  }

  void execute(const step::Wait &wait) override { shared->communicator->wait(id, wait.transfer); }

  void execute(const step::Copy &copy) override {
    std::byte *source = resolve(copy.source), *target = resolve(copy.target);
    if (source == target)
      return;
    ++launches;
    inChunks(copy.bytes, [&](int64_t first, int64_t count) {
      std::memcpy(target + first, source + first, count);
    });
  }

  void execute(const step::StoreDeviceId &store) override {
    std::memcpy(resolve(store.target), &id, sizeof(id));
    ++launches;
  }

  void finished(const Step &step) override {
    if (lastTime)
      lastTime = trace.emplace_back(TraceEvent{&step, *lastTime, traceTime()}).end;
  }

  std::shared_ptr<ProcessResources> shared;
  const int64_t workspace = workspaceBytes(executable);
  std::vector<MappedMemory> blocks;
  std::vector<ThreadState> threadStates;
  std::vector<void *> launchBuffers;
  /// While it traces: when the last step ended.
  std::optional<double> lastTime;
  std::vector<TraceEvent> trace;
  ThreadPool pool;
};

} // namespace

static Devices makeCpuDevices(const DeviceSetting &setting) {
  auto shared = std::make_shared<ProcessResources>(setting);
  Devices devices;
  for (int64_t id = setting.range.first; id < setting.range.end; ++id)
    devices.push_back(std::make_unique<CpuDevice>(setting, id, shared));
  return devices;
}

static int64_t freeBytes(const Executable &executable, const Processes &processes,
                         int64_t reservedBytes) {
  DeviceRange range = processes.ownDevices(executable.mesh.deviceCount());
  return (availableMemory() / processes.onThisHost() - reservedBytes) / range.count();
}

const DeviceKind kCpuDevices{requireHostRuns, freeBytes, makeCpuDevices};

} // namespace mw
