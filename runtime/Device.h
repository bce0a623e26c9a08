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
  int64_t flops = 0, launches = 0, allocatedBytes = 0;
  /// How often each transfer was started.
  std::vector<int64_t> transferCounts;
  std::vector<TraceEvent> trace;
  bool simulated = false;
};

/// A process's devices are called concurrently, each from its own thread.
class Device {
public:
  virtual ~Device() = default;

  /// Sets every byte of its memory.
  virtual void fill(std::byte value) = 0;
  /// Uses the lender's tile of an argument. The lender is of the same kind.
  virtual void borrow(size_t argument, const Device &lender) = 0;
  /// Copies the elements of `tensor` that `ours` pairs with places in the tile of `argument`.
  virtual void load(size_t argument, const HostTensor &tensor, const Intersection &ours) = 0;
  /// A host copy of these bytes, which is valid until the next call.
  virtual const std::byte *view(const Address &address, int64_t bytes) = 0;

  virtual DeviceRecord run(bool traces) = 0;
};

using Devices = std::vector<std::unique_ptr<Device>>;

/// What the devices of one process are created from.
struct DeviceSetting {
  const Executable &executable;
  const Processes &processes;
  DeviceRange range;
  int threadsPerDevice;
  /// The arguments for which they allocate nothing.
  std::span<const size_t> borrowed;
  Interruption &interruption;
  /// The devices that lend those arguments, if any. They never run at the same time as these.
  std::span<const std::unique_ptr<Device>> lenders;
};

/// What a back end brings to the runtime. Each throws an InputError or a RunError.
struct DeviceKind {
  /// Throws if this machine cannot run the platform's code.
  void (*requireRunnable)(const Platform &platform);
  /// The memory available to each of this process's devices, if the host keeps `reservedBytes`.
  int64_t (*freeBytes)(const Executable &executable, const Processes &processes,
                       int64_t reservedBytes);
  Devices (*make)(const DeviceSetting &setting);

  static const DeviceKind &of(const Platform &platform);
};

} // namespace mw
