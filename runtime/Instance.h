// An executable loaded onto the devices of a job. Every process of the job makes each call.
#pragma once

#include "runtime/Executable.h"

#include <memory>

namespace mw {

class Instance;

struct InstanceOptions {
  /// Divided among this process's devices; each gets at least one. 0 means all the cores that this
  /// process may use.
  int threads = 0;
  /// Fills all memory with 0xFF bytes (NaN, and -1) first, so that a use of padding shows.
  bool poison = false;
  /// An instance on the same mesh, which outlives this one. The `borrowed` arguments have the same
  /// numbers and layouts there, and are not allocated again.
  const Instance *lender = nullptr;
  std::vector<size_t> borrowed;
};

/// Throws an InputError or a RunError that says what this machine lacks to run such code.
void requireRunnable(const Platform &platform);

/// The bytes that each device of a mesh could have, if each process keeps `reservedBytes` of its
/// host's memory for itself. It is the same in all processes.
int64_t freeBytesPerDevice(const Executable &executable, int64_t reservedBytes = 0);

/// For a mesh of so many devices, shared by the processes of the job.
int threadsPerDevice(int threads, int64_t devices);

/// What one run really did, on the busiest device.
struct RunRecord {
  double seconds = 0;
  int64_t flops = 0, launches = 0;
  int64_t peakBytes = 0;
  int64_t sentBytes = 0;
  /// How often each of the executable's transfers was started.
  std::vector<int64_t> transferCounts;
  bool simulated = false;
  /// If it was asked for: the timeline of all devices, as JSON.
  std::string trace;
};

class Instance {
public:
  /// Loads the kernels and allocates all memory. `executable` must outlive the instance. Throws an
  /// InputError if this job cannot run it, and a RunError if the system refuses. Unless they are
  /// poisoned, arguments start as zeros.
  Instance(const Executable &executable, const InstanceOptions &options);
  ~Instance();

  /// Gives every device its tile of an argument, converted to the argument's type. `tensor` holds
  /// the elements of the whole argument, or with `slice` those at that index of its first
  /// dimension, in row-major order and under any shape. No other elements are read.
  void load(size_t argument, const HostTensor &tensor, std::optional<int64_t> slice = std::nullopt);

  RunRecord run(bool traces = false);
  /// From another thread, in a job of one process: makes a run end soon, with a RunError.
  void interrupt();

  /// Copies `count` elements of a result, from `first` on in its whole row-major order, to the
  /// `target` of the first process.
  void read(size_t result, int64_t first, int64_t count, std::byte *target) const;
  /// A whole result, in every process.
  HostTensor read(size_t result) const;

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace mw
