#include "runtime/Instance.h"

#include "runtime/CpuDevice.h"
#include "runtime/InProcessCommunicator.h"
#include "runtime/SystemCores.h"
#include "support/Error.h"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <deque>

namespace mw {

int threadsPerDevice(int threads, int64_t devices) {
  return static_cast<int>(std::max<int64_t>(1, (threads > 0 ? threads : usableCores()) / devices));
}

struct Instance::State {
  State(const Executable &executable, InstanceOptions options);

  /// Runs `work` for all devices at once, each on a thread of its own.
  template <typename Work>
  void onEachDevice(Work work) {
    deviceThreads.run(deviceCount, [&](int64_t device, int) { work(devices[device]); });
  }

  const Executable &executable;
  int64_t deviceCount;
  int threads;
  Waiting waiting;
  std::vector<int64_t> bytesPerStart; ///< For each transfer.

  KernelLibrary library;
  std::unique_ptr<Communicator> communicator;
  std::deque<CpuDevice> devices;
  ThreadPool deviceThreads;
};

Instance::State::State(const Executable &executable, InstanceOptions options)
    : executable(executable), deviceCount(executable.mesh.deviceCount()),
      threads(threadsPerDevice(options.threads, deviceCount)),
      waiting(deviceCount * threads <= usableCores() ? Waiting::SpinFirst : Waiting::Sleep),
      library(executable), deviceThreads(deviceCount, waiting) {
  int64_t progressThreads =
      executable.transfers.empty() ? 0 : std::min<int64_t>(deviceCount, usableCores());
  communicator = makeInProcessCommunicator(executable.mesh, executable.transfers,
                                           static_cast<int>(progressThreads), waiting);
  for (const Transfer &transfer : executable.transfers)
    bytesPerStart.push_back(sentBytes(executable.mesh, transfer.collective, transfer.dtype));
  for (int64_t id = 0; id < deviceCount; ++id)
    devices.emplace_back(executable, library, *communicator, id, threads, waiting);
  for (size_t argument : options.borrowed)
    for (int64_t id = 0; id < deviceCount; ++id)
      devices[id].borrow(argument, options.lender->state->devices[id]);
  if (options.poison)
    onEachDevice([](CpuDevice &device) { device.fill(std::byte{0xFF}); });
}

Instance::Instance(const Executable &executable, InstanceOptions options)
    : state(std::make_unique<State>(executable, options)) {
  for (size_t argument = 0; argument < executable.arguments.size(); ++argument)
    if (const std::optional<HostTensor> &constant = executable.arguments[argument].constant)
      load(argument, *constant);
}

Instance::~Instance() = default;

void Instance::load(size_t argument, const HostTensor &tensor, std::optional<int64_t> slice) {
  const TensorSpec &spec = state->executable.arguments[argument].spec;
  Tile held = Tile::whole(spec.shape);
  if (slice) {
    if (spec.shape.empty() || *slice < 0 || *slice >= spec.shape.front())
      throw InputError("'" + spec.name + "' has the shape " + formatShape(spec.shape) +
                       ", and so no slice " + std::to_string(*slice));
    held.shape.front() = 1;
    held.dims.front() = {{0, *slice, 1}};
  }
  if (tensor.size() != elementCount(held.shape))
    throw InputError("'" + spec.name + "' needs the elements of " + formatShape(held.shape) +
                     ", but the tensor has the shape " + formatShape(tensor.shape));
  state->onEachDevice([&](CpuDevice &device) { device.load(argument, tensor, held); });
}

RunRecord Instance::run() {
  auto begin = std::chrono::steady_clock::now();
  state->onEachDevice([](CpuDevice &device) { device.run(); });
  RunRecord record;
  record.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();

  for (const CpuDevice &device : state->devices) {
    record.flops = std::max(record.flops, device.flops());
    record.peakBytes = std::max(record.peakBytes, device.allocatedBytes());
  }
  record.transferCounts = state->devices.front().transferCounts(); // All start the same ones.
  for (size_t transfer = 0; transfer < record.transferCounts.size(); ++transfer)
    record.sentBytes += record.transferCounts[transfer] * state->bytesPerStart[transfer];
  return record;
}

void Instance::read(size_t result, int64_t first, int64_t count, std::byte *target) const {
  const Mesh &mesh = state->executable.mesh;
  const auto &[spec, sharding, address] = state->executable.results[result];
  assert(first >= 0 && first + count <= elementCount(spec.shape));
  Layout layout{spec.shape, sharding};
  Tile whole = Tile::whole(spec.shape);
  int64_t width = byteWidth(spec.dtype);
  for (int64_t holder : mesh.group(0, sharding.usedAxes())) {
    const std::byte *tile = state->devices[holder].resolve(address);
    Intersection held(Tile::of(mesh, layout, holder), whole);
    int64_t begin = held.countBefore(first), end = held.countBefore(first + count);
    held.forEachStretch(begin, end - begin, [&](int64_t from, int64_t to, int64_t length) {
      std::memcpy(target + (to - first) * width, tile + from * width, length * width);
    });
  }
}

HostTensor Instance::read(size_t result) const {
  const TensorSpec &spec = state->executable.results[result].spec;
  HostTensor tensor = HostTensor::allocate(spec.dtype, spec.shape);
  read(result, 0, tensor.size(), tensor.data.get());
  return tensor;
}

} // namespace mw
