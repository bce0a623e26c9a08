// One device of the mesh: its memory, its threads, and the walk through the schedule.
#pragma once

#include "runtime/Communicator.h"
#include "runtime/KernelLibrary.h"
#include "runtime/MappedMemory.h"
#include "runtime/ThreadPool.h"
#include "runtime/tensors/HostTensor.h"
#include "sharding/Tile.h"

namespace mw {

class CpuDevice {
public:
  CpuDevice(const Executable &executable, const KernelLibrary &library, Communicator &communicator,
            int64_t id, int threads, Waiting waiting);

  /// Sets every byte of its memory.
  void fill(std::byte value);
  /// Takes its part of an argument from `tensor`, which holds the elements of `held`.
  void load(size_t argument, const HostTensor &tensor, const Tile &held);
  /// Uses the lender's tile of an argument. Its own is never touched, and so takes no memory.
  void borrow(size_t argument, const CpuDevice &lender) {
    arguments[argument] = lender.arguments[argument];
  }

  /// Runs the schedule, on the calling thread and the device's others.
  void run();

  std::byte *resolve(const Address &address) const;

  int64_t allocatedBytes() const;
  /// Of the last run.
  int64_t flops() const;
  const std::vector<int64_t> &transferCounts() const { return starts; }

private:
  /// On a cache line of its own, since its thread adds to it after every task.
  struct alignas(kBufferAlignment) ThreadState {
    std::byte *workspace;
    int64_t flops = 0;
  };

  std::byte *allocate(int64_t bytes) { return blocks.emplace_back(bytes).data(); }

  void execute(const Schedule &schedule);
  void execute(const step::Launch &launch);
  void execute(const step::Start &start);
  void execute(const step::Wait &wait);
  void execute(const step::Copy &copy);
  void execute(const step::StoreDeviceId &store);
  void execute(const step::Loop &loop);
  void execute(const step::While &loop);

  const Executable &executable;
  const KernelLibrary &library;
  Communicator &communicator;
  int64_t id;

  std::vector<MappedMemory> blocks;
  std::vector<std::byte *> arguments;
  std::byte *arena;
  std::vector<ThreadState> threadStates;

  std::vector<int64_t> loopIndices;
  std::vector<void *> launchBuffers;
  std::vector<int64_t> starts;
  ThreadPool pool;
};

} // namespace mw
