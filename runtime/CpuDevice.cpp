#include "runtime/CpuDevice.h"

#include <algorithm>
#include <cassert>
#include <cstring>

namespace mw {

/// How many elements, or bytes, one task of a bulk copy takes.
constexpr int64_t kCopyTaskSize = 1 << 19;

/// Shares `work(first, count)` over the range from 0 to `size` among the pool's threads.
template <typename Work>
static void inPieces(ThreadPool &pool, int64_t size, Work work) {
  pool.run(ceilDiv(size, kCopyTaskSize), [&](int64_t task, int) {
    int64_t first = task * kCopyTaskSize;
    work(first, std::min(kCopyTaskSize, size - first));
  });
}

CpuDevice::CpuDevice(const Executable &executable, const KernelLibrary &library,
                     Communicator &communicator, int64_t id, int threads, Waiting waiting)
    : executable(executable), library(library), communicator(communicator), id(id),
      arena(allocate(executable.arenaBytes)), pool(threads, waiting) {
  for (const Executable::Argument &argument : executable.arguments)
    arguments.push_back(allocate(tileBytes(argument)));
  for (int thread = 0; thread < threads; ++thread)
    threadStates.push_back({allocate(workspaceBytes(executable))});
}

void CpuDevice::fill(std::byte value) {
  for (const MappedMemory &block : blocks)
    std::fill_n(block.data(), block.size(), value);
}

void CpuDevice::load(size_t argument, const HostTensor &tensor, const Tile &held) {
  const TensorSpec &spec = executable.arguments[argument].spec;
  Layout layout{spec.shape, executable.arguments[argument].sharding};
  Intersection ours(held, Tile::of(executable.mesh, layout, id));
  int64_t sourceWidth = byteWidth(tensor.dtype), targetWidth = byteWidth(spec.dtype);
  inPieces(pool, ours.size(), [&](int64_t first, int64_t count) {
    ours.forEachStretch(first, count, [&](int64_t from, int64_t to, int64_t length) {
      convertElements(tensor.dtype, tensor.data.get() + from * sourceWidth, spec.dtype,
                      arguments[argument] + to * targetWidth, length);
    });
  });
}

void CpuDevice::run() {
  for (ThreadState &state : threadStates)
    state.flops = 0;
  starts.assign(executable.transfers.size(), 0);
  execute(executable.schedule);
}

std::byte *CpuDevice::resolve(const Address &address) const {
  assert(address.strides.size() <= loopIndices.size() && "an address needs a loop around it");
  int64_t offset = address.offset;
  for (size_t loop = 0; loop < address.strides.size(); ++loop)
    offset += address.strides[loop] * loopIndices[loop];
  return (address.argument == Address::kArena ? arena : arguments[address.argument]) + offset;
}

int64_t CpuDevice::allocatedBytes() const {
  int64_t bytes = 0;
  for (const MappedMemory &block : blocks)
    bytes += block.size();
  return bytes;
}

int64_t CpuDevice::flops() const {
  int64_t total = 0;
  for (const ThreadState &state : threadStates)
    total += state.flops;
  return total;
}

void CpuDevice::execute(const Schedule &schedule) {
  for (const Step &step : schedule)
    std::visit([&](const auto &alternative) { execute(alternative); }, step);
}

void CpuDevice::execute(const step::Launch &launch) {
  launchBuffers.clear();
  for (const Address &address : launch.buffers)
    launchBuffers.push_back(resolve(address));
  std::byte *shared = resolve(launch.shared);
  const std::vector<Kernel::Stage> &stages = executable.kernels[launch.kernel].stages;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    KernelFunction function = library.function(launch.kernel, stage);
    auto work = [&](int64_t task, int thread) {
      ThreadState &state = threadStates[thread];
      state.flops += function(launchBuffers.data(), shared, state.workspace, task);
    };
    pool.run(stages[stage].tasks, std::ref(work)); // By reference, so that nothing is allocated.
  }
}

void CpuDevice::execute(const step::Start &start) {
  ++starts[start.transfer];
  communicator.start(id, start.transfer, resolve(start.source), resolve(start.target));
}

void CpuDevice::execute(const step::Wait &wait) { communicator.wait(id, wait.transfer); }

void CpuDevice::execute(const step::Copy &copy) {
  std::byte *source = resolve(copy.source), *target = resolve(copy.target);
  if (source == target)
    return;
  inPieces(pool, copy.bytes, [&](int64_t first, int64_t count) {
    std::memcpy(target + first, source + first, count);
  });
}

void CpuDevice::execute(const step::StoreDeviceId &store) {
  std::memcpy(resolve(store.target), &id, sizeof(id));
}

void CpuDevice::execute(const step::Loop &loop) {
  loopIndices.push_back(0);
  for (int64_t turn = 0; turn < loop.turns; ++turn) {
    loopIndices.back() = loop.reverse ? loop.turns - 1 - turn : turn;
    execute(loop.body);
  }
  loopIndices.pop_back();
}

void CpuDevice::execute(const step::While &loop) {
  loopIndices.push_back(0);
  while (*resolve(loop.condition) != std::byte{0})
    execute(loop.body);
  loopIndices.pop_back();
}

} // namespace mw
