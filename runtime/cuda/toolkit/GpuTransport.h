// A GPU's stream for communication, with the kernels that transfers need. Its subclasses move data
// between GPUs.
#pragma once

#include "runtime/Device.h"
#include "runtime/cuda/LocalDevices.h"
#include "runtime/cuda/TransferStream.h"
#include "runtime/cuda/toolkit/Gpu.h"

#include <utility>

namespace mw::cuda {

class GpuTransport : public TransferStream {
public:
  void move(const PeerMessage &message, int64_t width, GpuAddress from, GpuAddress to,
            Packed packed) final;
  void arrange(const Arrangement &arrangement, int64_t width, GpuAddress from, GpuAddress to,
               Packed packed) final;
  void combine(const PeerMessage &message, DType dtype, Combiner how, GpuAddress terms,
               int64_t stride, int64_t count, GpuAddress to) final;

  /// Throws a RunError if something that was queued has failed.
  virtual void poll() {}
  /// Whether what it queues may be recorded in a graph.
  virtual bool canBeCaptured() const = 0;

  CUstream stream() const { return communicating; }
  /// The launches since the last call.
  int64_t takeLaunches() { return std::exchange(launches, 0); }

protected:
  GpuTransport(const Executable &executable, Gpu &gpu);

  int64_t launches = 0;

private:
  void launch(CUfunction kernel, int64_t threads, std::span<void *> parameters);

  CUstream communicating;
  CUfunction mover, combiner, arranger = nullptr;
};

/// Each of a process's devices calls this once, and all at the same time. `lent` is the transport
/// of the device that lends it memory, if that has one.
using Connector = std::function<std::unique_ptr<GpuTransport>(Gpu &gpu, int64_t device,
                                                              const GpuTransport *lent)>;

/// NCCL, for devices that each have a GPU of their own. They use their lenders' communicators where
/// they can, and `anyLent` is one of the lenders' transports. Throws a RunError.
Connector connectByNccl(const DeviceSetting &setting, const GpuTransport *anyLent);

/// Copies, for devices of one process that share GPUs, which NCCL refuses.
Connector connectByCopies(const Executable &executable, const LocalDevices &local);

/// What each device allocates for that, in place of NCCL's buffers.
int64_t copyScratchBytes(const Executable &executable);

} // namespace mw::cuda
