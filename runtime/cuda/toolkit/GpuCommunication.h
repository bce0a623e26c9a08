// Orders one GPU's transfers against its kernels, and tracks how far they have come.
#pragma once

#include "runtime/cuda/TransferQueue.h"
#include "runtime/cuda/toolkit/GpuTransport.h"

#include <atomic>

namespace mw::cuda {

class GpuCommunication {
public:
  GpuCommunication(const Executable &executable, int64_t device, Gpu &gpu, CUstream computing,
                   const std::byte *staging, std::unique_ptr<GpuTransport> transport,
                   LocalDevices &local);

  GpuTransport &transport() const { return *link; }

  /// Call this before each run, when nothing is queued.
  ///
  /// A thread that loads a kernel, as cuBLAS does when it first needs one, holds a lock of the
  /// driver and waits for running kernels. If one of those is a collective that another thread has
  /// yet to launch, none goes on. So in a run that `mayLoadKernels`, the threads of a process
  /// launch each collective together.
  void beginRun(bool mayLoadKernels);
  void finishQueuing();

  /// These return the launches that they made.
  int64_t start(const StartedTransfer &transfer);
  int64_t wait(size_t transfer);

  // For the watchdog's thread.

  /// Changes whenever the GPU reaches another transfer.
  uint32_t progress() const { return std::atomic_ref(*reached).load(); }
  std::string describePending() const;

private:
  int64_t launchGroup();

  const Executable &executable;
  const int64_t device;
  LocalDevices &local;
  CUstream computing;
  std::unique_ptr<GpuTransport> link;
  TransferQueue queue;

  CUevent started;
  /// By transfer.
  std::vector<CUevent> arrived;
  /// The transfers that have started, and wait for the last of their group.
  std::vector<StartedTransfer> group;
  bool launchesTogether = false;

  /// Before each group the stream writes a stamp to the host's memory: the group's ordinal in the
  /// run, from 1, times the number of transfers, plus the number of its last transfer.
  uint32_t *reached = nullptr;
  CUdeviceptr reachedOnGpu = 0;
  uint32_t ordinal = 0;
  std::atomic<size_t> lastQueued = 0;
};

} // namespace mw::cuda
