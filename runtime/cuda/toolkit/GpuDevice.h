// A device whose schedule is queued on two streams of a GPU: one computes and one communicates.
#pragma once

#include "runtime/ScheduleWalker.h"
#include "runtime/cuda/toolkit/Blas.h"
#include "runtime/cuda/toolkit/GpuCommunication.h"
#include "runtime/cuda/toolkit/LoadedKernels.h"

namespace mw::cuda {

class GpuDevice final : public ScheduleWalker {
public:
  /// Throws an InputError or a RunError.
  GpuDevice(const DeviceSetting &setting, int64_t id, int ordinal, const Images &images,
            std::shared_ptr<LocalDevices> local);

  void connect(const Connector &connector, const GpuDevice *lender);
  /// Null unless it is connected.
  const GpuTransport *transport() const {
    return communication ? &communication->transport() : nullptr;
  }

  void fill(std::byte value) override;
  void load(size_t argument, const HostTensor &tensor, const Intersection &ours) override;
  const std::byte *view(const Address &address, int64_t bytes) override;
  DeviceRecord run(bool traces) override;

private:
  /// In the GPU's memory.
  struct Counters {
    /// Of all runs so far.
    int64_t flops;
    int64_t deviceId;
  };

  void execute(const step::Launch &launch) override;
  void execute(const step::Start &start) override;
  void execute(const step::Wait &wait) override;
  void execute(const step::Copy &copy) override;
  void execute(const step::StoreDeviceId &store) override;
  void finished(const Step &step) override;

  void copyBytes(const std::byte *source, std::byte *target, int64_t bytes);
  DeviceRecord queueSchedule();
  void capture();
  /// Until all that was queued is done.
  void await();
  /// What the kernels have counted since the last call.
  int64_t takeCountedFlops();
  CUevent mark();

  const Processes &processes;
  std::shared_ptr<LocalDevices> local;
  const Reserve reserve = Reserve::of(executable);
  Gpu gpu;
  CUstream computing = gpu.createStream();
  const LoadedKernels kernels;

  std::vector<std::span<std::byte>> blocks;
  std::byte *counters = nullptr, *staging = nullptr, filler{};
  Multiplier multiply;
  std::optional<GpuCommunication> communication;
  std::vector<std::byte> onHost;

  /// The flops that no kernel counts, which queuing the schedule adds up.
  int64_t knownFlops = 0;
  int64_t countedFlops = 0;
  bool hasRun = false;
  /// From its second run on, a short schedule is replayed as a graph.
  bool wantsGraph;
  CUgraphExec graph = nullptr;
  DeviceRecord captured;

  /// While it traces: each step, with the event at its end.
  std::optional<std::vector<std::pair<const Step *, CUevent>>> marks;
  std::vector<CUevent> timers;
};

} // namespace mw::cuda
