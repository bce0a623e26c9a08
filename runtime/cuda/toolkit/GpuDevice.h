// A device whose schedule is queued on two streams of a GPU: one computes and one communicates.
#pragma once

#include "runtime/ScheduleWalker.h"
#include "runtime/cuda/toolkit/Blas.h"
#include "runtime/cuda/toolkit/TransferQueue.h"

namespace mw::cuda {

class GpuDevice final : public ScheduleWalker {
public:
  /// Sets `failed` if a run of its own fails. Throws an InputError or a RunError.
  GpuDevice(const DeviceSetting &setting, int64_t id, int ordinal, const Image &image,
            std::shared_ptr<std::atomic<bool>> failed);

  std::string identity() const { return gpu.identity(); }
  void connect(const Connector &connector);

  void fill(std::byte value) override;
  void load(size_t argument, const HostTensor &tensor, const Intersection &ours) override;
  const std::byte *view(const Address &address, int64_t bytes) override;
  DeviceRecord run(bool traces) override;

private:
  /// In the GPU's memory.
  struct Counters {
    int64_t flops;
    /// The transfer that the stream for communication has reached.
    uint32_t transfer;
  };

  void execute(const step::Launch &launch) override;
  void execute(const step::Start &start) override;
  void execute(const step::Wait &wait) override;
  void execute(const step::Copy &copy) override;
  void execute(const step::StoreDeviceId &store) override;
  void finished(const Step &step) override;

  DeviceRecord queueSchedule();
  void capture();
  /// Until all that was queued is done. The watchdog runs meanwhile.
  void await();
  std::string describePending();
  Counters readCounters();
  CUevent mark();

  const Processes &processes;
  std::shared_ptr<std::atomic<bool>> failed;
  Gpu gpu;
  CUstream computing = gpu.createStream(), communicating = gpu.createStream(/*urgent=*/true),
           watching = gpu.createStream();
  CUevent started = gpu.createEvent();
  /// By transfer.
  std::vector<CUevent> arrived;
  /// By kernel, then by stage.
  std::vector<std::vector<CUfunction>> functions;
  std::vector<std::span<std::byte>> blocks;
  std::byte *counters = nullptr, *staging = nullptr, filler{};
  Multiplier multiply;
  std::unique_ptr<GpuTransport> transport;
  std::optional<TransferQueue> transferQueue;
  std::vector<std::byte> onHost;

  /// What queuing the schedule found: the flops that no kernel counts, and its steps.
  int64_t knownFlops = 0, steps = 0;
  /// From its second run on, a short schedule is replayed as a graph.
  CUgraphExec graph = nullptr;
  DeviceRecord captured;

  /// While it traces: each step, with the event at its end.
  std::optional<std::vector<std::pair<const Step *, CUevent>>> marks;
  std::vector<CUevent> timers;
};

} // namespace mw::cuda
