// One device of a mesh, as an instance sees it. Each kind of hardware implements this.
#pragma once

#include "runtime/Executable.h"
#include "runtime/Interruption.h"
#include "runtime/network/Processes.h"
#include "sharding/Tile.h"

namespace mw {

/// A step of the schedule, and when it ran: in microseconds of the system's clock.
struct TraceEvent {
  const Step *step;
  double begin, end;
};

struct DeviceRecord {
  int64_t flops = 0, allocatedBytes = 0;
  /// How often each transfer was started.
  std::vector<int64_t> transferCounts;
  std::vector<TraceEvent> trace;
  bool simulated = false;
};

/// A process's devices are called at once, each from a thread of its own.
class Device {
public:
  virtual ~Device() = default;

  /// Sets every byte of its memory.
  virtual void fill(std::byte value) = 0;
  /// Uses the lender's tile of an argument. The lender is of the same kind.
  virtual void borrow(size_t argument, const Device &lender) = 0;
  /// Copies the elements of `tensor` that `ours` pairs with places in the tile of `argument`.
  virtual void load(size_t argument, const HostTensor &tensor, const Intersection &ours) = 0;
  /// These bytes in the host's memory, until the next call.
  virtual const std::byte *view(const Address &address, int64_t bytes) = 0;

  virtual DeviceRecord run(bool traces) = 0;
};

using Devices = std::vector<std::unique_ptr<Device>>;

/// What the devices of one process are made for.
struct DeviceSetting {
  const Executable &executable;
  const Processes &processes;
  DeviceRange range;
  int threadsPerDevice;
  /// The arguments for which they allocate nothing.
  std::span<const size_t> borrowed;
  Interruption &interruption;
};

/// What a back end brings to the runtime. Each throws an InputError or a RunError.
struct DeviceKind {
  /// Says what this machine lacks.
  void (*requireRunnable)(const Platform &platform);
  /// What each of this process's devices could have, if the host keeps `reservedBytes`.
  int64_t (*freeBytes)(const Processes &processes, DeviceRange range, int64_t reservedBytes);
  Devices (*make)(const DeviceSetting &setting);

  static const DeviceKind &of(const Platform &platform);
};

} // namespace mw
