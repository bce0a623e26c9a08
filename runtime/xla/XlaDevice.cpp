#include "runtime/xla/XlaDevice.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/xla/Worker.h"
#include "support/Error.h"

#include <sys/mman.h>
#include <unistd.h>

namespace mw::xla {
namespace {

/// Zeros that another process can map too, and that take memory only once they are touched.
class SharedMemory {
public:
  explicit SharedMemory(int64_t size)
      : file(::memfd_create("meshwright", MFD_CLOEXEC)), size(std::max<int64_t>(size, 1)) {
    start = file >= 0 && ::ftruncate(file, this->size) == 0
                ? ::mmap(nullptr, this->size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                : MAP_FAILED;
    if (start == MAP_FAILED)
      throw RunError(std::string("cannot share memory with XLA: ") + std::strerror(errno));
  }
  SharedMemory(const SharedMemory &) = delete;
  SharedMemory &operator=(const SharedMemory &) = delete;
  ~SharedMemory() {
    ::munmap(start, size);
    ::close(file);
  }

  std::byte *data() const { return static_cast<std::byte *>(start); }
  std::string path() const {
    return "/proc/" + std::to_string(::getpid()) + "/fd/" + std::to_string(file);
  }

private:
  int file;
  int64_t size;
  void *start = nullptr;
};

struct Place {
  const SharedMemory *memory;
  int64_t offset;

  std::byte *data() const { return memory->data() + offset; }
};

/// What all devices use. Each has the memory that the plan gave it, of whose arena only the results
/// are touched.
struct SharedState {
  explicit SharedState(const Executable &executable)
      : executable(executable), offsets(layOut(executable)),
        memory(offsets.back() * executable.mesh.deviceCount()) {
    for (int64_t device = 0; device < executable.mesh.deviceCount(); ++device) {
      std::vector<Place> &own = places.emplace_back();
      for (int64_t offset : offsets)
        own.push_back({&memory, device * offsets.back() + offset});
    }
    peakBytes = worker->ask({{"module", executable.library}}).at("peak_bytes");
  }

  /// Where the arena and each argument begin, and where the last ends.
  static Shape layOut(const Executable &executable) {
    auto aligned = [](int64_t bytes) {
      return ceilDiv(bytes, kBufferAlignment) * kBufferAlignment;
    };
    Shape offsets{0, aligned(executable.arenaBytes)};
    for (const Executable::Argument &argument : executable.arguments)
      offsets.push_back(offsets.back() + aligned(tileBytes(argument)));
    return offsets;
  }

  Place resolve(int64_t device, const Address &address) const {
    Place base = places[device][address.argument + 1];
    return {base.memory, base.offset + address.offset};
  }

  void run() const {
    auto onEachDevice = [&](const Address &address) {
      nlohmann::json all;
      for (int64_t device = 0; device < std::ssize(places); ++device)
        all.push_back({resolve(device, address).memory->path(), resolve(device, address).offset});
      return all;
    };
    nlohmann::json request{{"arguments", nlohmann::json::array()}};
    for (int argument = 0; argument < std::ssize(executable.givenArguments()); ++argument)
      request["arguments"].push_back(onEachDevice({argument}));
    for (const Executable::Result &result : executable.results)
      request["results"].push_back(onEachDevice(result.address));
    worker->ask(request);
  }

  const Executable &executable;
  Shape offsets;
  SharedMemory memory;
  std::vector<std::vector<Place>> places;
  std::unique_ptr<PythonProcess> worker = startWorker();
  int64_t peakBytes = 0;
};

class XlaDevice final : public Device {
public:
  XlaDevice(std::shared_ptr<SharedState> shared, int64_t id) : shared(std::move(shared)), id(id) {}

  void fill(std::byte value) override {
    std::fill_n(shared->places[id].front().data(), shared->offsets.back(), value);
  }

  void borrow(size_t argument, const Device &lender) override {
    shared->places[id][argument + 1] =
        static_cast<const XlaDevice &>(lender).shared->places[id][argument + 1];
  }

  void load(size_t argument, const HostTensor &tensor, const Intersection &ours) override {
    DType dtype = shared->executable.arguments[argument].spec.dtype;
    std::byte *tile = shared->places[id][argument + 1].data();
    ours.forEachContiguous(0, ours.size(), [&](int64_t from, int64_t to, int64_t length) {
      convertElements(tensor.dtype, tensor.data.get() + from * byteWidth(tensor.dtype), dtype,
                      tile + to * byteWidth(dtype), length);
    });
  }

  const std::byte *view(const Address &address, int64_t) override {
    return shared->resolve(id, address).data();
  }

  /// The first device runs the module for all.
  DeviceRecord run(bool traces) override {
    if (traces)
      throw InputError("--trace cannot see into XLA; from Python, use jax.profiler");
    if (id == 0)
      shared->run();
    return {.allocatedBytes = shared->peakBytes};
  }

private:
  std::shared_ptr<SharedState> shared;
  int64_t id;
};

} // namespace

static void requireOneProcess(const Platform &) {
  if (Processes::job().size() > 1)
    throw InputError(
        "--target xla spans processes by jax.distributed, from Python, and not under mpirun");
}

/// The host cannot know an accelerator's memory, so there XLA is left to refuse.
static int64_t freeBytes(const Executable &executable, const Processes &processes,
                         int64_t reservedBytes) {
  return executable.platform.arch == "cpu"
             ? kCpuDevices.freeBytes(executable, processes, reservedBytes)
             : INT64_MAX;
}

static Devices makeXlaDevices(const DeviceSetting &setting) {
  auto shared = std::make_shared<SharedState>(setting.executable);
  Devices devices;
  for (int64_t id = setting.range.first; id < setting.range.end; ++id)
    devices.push_back(std::make_unique<XlaDevice>(shared, id));
  return devices;
}

const DeviceKind kXlaDevices{requireOneProcess, freeBytes, makeXlaDevices};

} // namespace mw::xla
