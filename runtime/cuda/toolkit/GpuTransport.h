// Point-to-point transfers between the GPUs of a mesh.
#pragma once

#include "runtime/Device.h"
#include "runtime/cuda/toolkit/Gpu.h"

#include <atomic>

namespace mw::cuda {

struct DeviceMessage {
  /// A device of the mesh.
  int64_t peer;
  std::byte *data;
  int64_t bytes;
};

/// Each call queues work on the device's stream for communication. All devices call in one order.
class GpuTransport {
public:
  virtual ~GpuTransport() = default;

  /// Sends and receives these messages concurrently, within the group of `transfer`.
  virtual void exchange(size_t transfer, std::span<const DeviceMessage> sends,
                        std::span<const DeviceMessage> receives) = 0;
  /// Concatenates every member's `bytes` in `target`. Returns false if the transport has no native
  /// all-gather.
  virtual bool gather(size_t transfer, const std::byte *source, std::byte *target, int64_t bytes) {
    return false;
  }
  /// Throws a RunError if something that was queued has failed.
  virtual void poll() {}
  /// Whether what it queues may be recorded in a graph.
  virtual bool canBeCaptured() const = 0;
};

/// Each of a process's devices calls this once, and all at the same time.
using Connector =
    std::function<std::unique_ptr<GpuTransport>(Gpu &gpu, int64_t device, CUstream stream)>;

/// NCCL, for devices that each have a GPU of their own. Throws a RunError.
Connector connectByNccl(const DeviceSetting &setting);

/// Copies, for devices of one process that share GPUs, which NCCL refuses. Once `failed` is set,
/// they stop waiting for each other.
Connector connectByCopies(const std::atomic<bool> &failed);

} // namespace mw::cuda
