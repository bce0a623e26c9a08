#include "runtime/Instance.h"

#include "runtime/Device.h"
#include "runtime/SystemCores.h"
#include "runtime/ThreadPool.h"
#include "runtime/Trace.h"
#include "runtime/format/ExecutableFile.h"
#include "support/Error.h"
#include "support/Stopwatch.h"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <numeric>
#include <ranges>

namespace mw {

static int threadsPerDevice(int threads, int64_t devices, const Processes &processes) {
  int64_t own = ceilDiv(devices, processes.size());
  return static_cast<int>(std::max<int64_t>(1, (threads > 0 ? threads : processes.cores()) / own));
}

int threadsPerDevice(int threads, int64_t devices) {
  return threadsPerDevice(threads, devices, Processes::job());
}

static void requireSameProgram(const Executable &executable, const Processes &processes) {
  if (processes.size() == 1)
    return;
  std::vector<std::string> all =
      processes.allGather(std::to_string(fingerprintOf(executable)), "comparing the programs");
  if (auto odd = std::ranges::find_if(all, [&](const std::string &each) { return each != all[0]; });
      odd != all.end())
    throw InputError("process " + std::to_string(odd - all.begin()) +
                     " has another program than process 0; give all "
                     "the same model, options and release, and on unlike CPUs the same --arch");
}

void requireRunnable(const Platform &platform) {
  DeviceKind::of(platform).requireRunnable(platform);
}

int64_t freeBytesPerDevice(const Executable &executable, int64_t reservedBytes) {
  const Processes &job = Processes::job();
  int64_t own = DeviceKind::of(executable.platform).freeBytes(executable, job, reservedBytes);
  return -job.maximum(-own, "comparing free memory");
}

struct Instance::State {
  explicit State(const Executable &executable)
      : executable(executable), processes(Processes::job()),
        own(processes.ownDevices(executable.mesh.deviceCount())),
        deviceThreads(own.count(),
                      own.count() <= processes.cores() ? Waiting::SpinFirst : Waiting::Sleep) {}

  /// Runs `work(device, id)` for all of this process's devices at once, each on a thread of its
  /// own.
  template <typename Work>
  void onEachDevice(Work work) {
    deviceThreads.runAndRethrow(
        own.count(), [&](int64_t index, int) { work(*devices[index], own.first + index); });
  }

  int64_t bytesSentBy(const std::vector<int64_t> &counts) const {
    return std::inner_product(counts.begin(), counts.end(), bytesPerStart.begin(), int64_t{0});
  }

  /// How often the device that sent the most started each transfer. Only stages differ in that.
  std::vector<int64_t> busiestCounts(std::span<const DeviceRecord> records) const {
    auto bytesOf = [&](const DeviceRecord &each) { return bytesSentBy(each.transferCounts); };
    std::vector<int64_t> busiest = std::ranges::max_element(records, {}, bytesOf)->transferCounts;
    if (!hasStep<step::StageLoop>(executable.schedule))
      return busiest;
    std::string ours(reinterpret_cast<const char *>(busiest.data()),
                     busiest.size() * sizeof(int64_t));
    std::vector<int64_t> counts = busiest;
    std::vector<std::string> all = processes.allGather(ours, "comparing the stages");
    for (const std::string &theirs : std::views::reverse(all)) {
      std::memcpy(counts.data(), theirs.data(), theirs.size());
      if (bytesSentBy(counts) >= bytesSentBy(busiest))
        busiest = counts;
    }
    return busiest;
  }

  const Executable &executable;
  const Processes &processes;
  DeviceRange own;
  /// For each transfer.
  std::vector<int64_t> bytesPerStart;
  Interruption interruption{hasStep<step::While, step::Branch>(executable.schedule)};
  Devices devices;
  ThreadPool deviceThreads;
};

Instance::Instance(const Executable &executable, const InstanceOptions &options)
    : state(std::make_unique<State>(executable)) {
  requireSameProgram(executable, state->processes);
  int threads = threadsPerDevice(options.threads, executable.mesh.deviceCount(), state->processes);
  requireRunnable(executable.platform);
  std::span<const std::unique_ptr<Device>> lenders;
  if (options.lender)
    lenders = options.lender->state->devices;
  state->devices = DeviceKind::of(executable.platform)
                       .make({executable, state->processes, state->own, threads, options.borrowed,
                              state->interruption, lenders});
  for (const Transfer &transfer : executable.transfers)
    state->bytesPerStart.push_back(sentBytes(executable.mesh, transfer.collective, transfer.dtype));

  state->onEachDevice([&](Device &device, int64_t id) {
    if (options.poison)
      device.fill(std::byte{0xFF});
    for (size_t argument : options.borrowed)
      device.borrow(argument, *lenders[id - state->own.first]);
  });
  for (size_t argument = 0; argument < executable.arguments.size(); ++argument)
    if (const std::optional<HostTensor> &constant = executable.arguments[argument].constant)
      load(argument, *constant);
}

Instance::~Instance() = default;

void Instance::load(size_t argument, const HostTensor &tensor, std::optional<int64_t> slice) {
  const TensorSpec &spec = state->executable.arguments[argument].spec;
  Tile held = Tile::whole(spec.shape);
  if (slice) {
    // The slices run over as many leading dimensions as the tensor lacks.
    size_t rank = 1;
    while (rank < spec.shape.size() &&
           elementCount(std::span(spec.shape).subspan(rank)) > tensor.size())
      ++rank;
    if (spec.shape.empty() || *slice < 0 ||
        *slice >= elementCount(std::span(spec.shape).first(rank)))
      throw InputError("'" + spec.name + "' has the shape " + formatShape(spec.shape) +
                       ", and so no slice " + std::to_string(*slice));
    for (int64_t rest = *slice; rank-- > 0; rest /= spec.shape[rank]) {
      held.shape[rank] = 1;
      held.dims[rank] = {{0, rest % spec.shape[rank], 1}};
    }
  }

  if (tensor.size() != elementCount(held.shape))
    throw InputError("'" + spec.name + "' needs the elements of " + formatShape(held.shape) +
                     ", but the tensor has the shape " + formatShape(tensor.shape));
  Layout layout{spec.shape, state->executable.arguments[argument].sharding};
  state->onEachDevice([&](Device &device, int64_t id) {
    device.load(argument, tensor, {held, Tile::of(state->executable.mesh, layout, id)});
  });
}

void Instance::interrupt() { state->interruption.request(); }

RunRecord Instance::run(bool traces) {
  state->interruption.clear();
  const Processes &processes = state->processes;
  std::vector<DeviceRecord> all(state->own.count());
  processes.allGather("", "starting a run");
  Stopwatch watch;
  state->onEachDevice(
      [&](Device &device, int64_t id) { all[id - state->own.first] = device.run(traces); });

  if (state->interruption.isRequested())
    throw RunError("the run was interrupted");

  RunRecord record{.flops = std::ranges::max(all, {}, &DeviceRecord::flops).flops,
                   .launches = std::ranges::max(all, {}, &DeviceRecord::launches).launches,
                   .peakBytes = all.front().allocatedBytes,
                   .transferCounts = state->busiestCounts(all),
                   .simulated = all.front().simulated};
  processes.keepMaxima({&record.flops, &record.launches}, "ending a run");
  record.seconds = watch.seconds();
  record.sentBytes = state->bytesSentBy(record.transferCounts);
  if (traces) {
    std::string events;
    for (int64_t id = state->own.first; const DeviceRecord &each : all)
      events += printTraceEvents(state->executable, id++, each.trace);
    record.trace = printTrace(processes.allGather(events, "collecting the trace"));
  }
  return record;
}

void Instance::read(size_t result, int64_t first, int64_t count, std::byte *target) const {
  constexpr const char *kWhat = "collecting a result";
  const Processes &processes = state->processes;
  const Mesh &mesh = state->executable.mesh;
  const Executable::Result &wanted = state->executable.results[result];
  assert(first >= 0 && first + count <= elementCount(wanted.spec.shape));
  Layout layout{wanted.spec.shape, wanted.sharding};
  int64_t width = byteWidth(wanted.spec.dtype);

  for (int64_t holder : mesh.group(0, wanted.sharding.usedAxes())) {
    int process = processes.holderOf(holder, mesh.deviceCount());
    if (process != processes.rank() && !processes.isFirst())
      continue;
    Intersection held(Tile::of(mesh, layout, holder), Tile::whole(layout.shape));
    int64_t begin = held.countBefore(first), length = held.countBefore(first + count) - begin;
    if (length == 0)
      continue;

    // Local and global order agree, so these elements are one range of the tile, apart from
    // padding.
    int64_t low = 0, high = 0;
    held.forEachContiguous(begin, 1, [&](int64_t from, int64_t, int64_t) { low = from; });
    held.forEachContiguous(begin + length - 1, 1,
                           [&](int64_t from, int64_t, int64_t) { high = from + 1; });
    auto bytes = static_cast<size_t>((high - low) * width);
    std::vector<std::byte> received(process == processes.rank() ? 0 : bytes);
    const std::byte *range = received.data();
    if (process == processes.rank()) {
      Address address = wanted.address;
      address.offset += low * width;
      range = state->devices[holder - state->own.first]->view(address, static_cast<int64_t>(bytes));
    } else {
      processes.receive(process, received, kWhat);
    }

    if (!processes.isFirst())
      processes.send(0, {range, bytes}, kWhat);
    else
      held.forEachContiguous(begin, length, [&](int64_t from, int64_t to, int64_t elements) {
        std::memcpy(target + (to - first) * width, range + (from - low) * width, elements * width);
      });
  }
}

HostTensor Instance::read(size_t result) const {
  const TensorSpec &spec = state->executable.results[result].spec;
  HostTensor tensor = HostTensor::allocate(spec.dtype, spec.shape);
  read(result, 0, tensor.size(), tensor.data.get());
  state->processes.broadcast({tensor.data.get(), static_cast<size_t>(tensor.bytes())},
                             "sharing a result");
  return tensor;
}

} // namespace mw
