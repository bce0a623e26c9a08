// Gives each of a process's devices a GPU, and connects them.

#include "runtime/cuda/CudaDevice.h"

#include "runtime/ThreadPool.h"
#include "runtime/cuda/toolkit/GpuDevice.h"

#include <set>

namespace mw::cuda {

/// The devices of a host are assigned to its GPUs round-robin.
static int ordinalOf(const Processes &processes, DeviceRange range, int64_t device) {
  return static_cast<int>((processes.rankOnThisHost() * range.count() + device - range.first) %
                          Gpu::count());
}

/// A context takes most of a second to make, so each is kept once it has been used.
static const Gpu &keptGpu(int ordinal) {
  static auto *const kept = new std::map<int, Gpu>;
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  const Gpu &gpu = kept->try_emplace(ordinal, ordinal).first->second;
  gpu.enter();
  return gpu;
}

static const Gpu &firstGpu() { return keptGpu(Processes::job().rankOnThisHost() % Gpu::count()); }

std::optional<int> firstGpuCapability() {
  try {
    return firstGpu().capability();
  } catch (const RunError &) {
    return std::nullopt;
  }
}

static void requireRunnable(const Platform &platform) {
  const Gpu &gpu = firstGpu();
  int needed = std::strtol(platform.arch.substr(platform.arch.find('_') + 1).c_str(), nullptr, 10);
  if (gpu.capability() < needed)
    throw InputError("code for " + platform.arch + " cannot run on this " + gpu.name() +
                     ", which is sm_" + std::to_string(gpu.capability()) +
                     "; compile for that, if it is sm_80 or later");
}

static int64_t freeBytes(const Processes &processes, DeviceRange range, int64_t) {
  // For what the libraries allocate by themselves: code, stacks, and NCCL's buffers.
  constexpr int64_t kLeftToLibraries = 512 << 20;
  int64_t least = INT64_MAX;
  for (int64_t device = range.first; device < range.end; ++device)
    least = std::min(least, keptGpu(ordinalOf(processes, range, device)).freeBytes());
  return (least - kLeftToLibraries) / ceilDiv(range.count() * processes.onThisHost(), Gpu::count());
}

static bool sharesGpus(const DeviceSetting &setting, std::span<GpuDevice *const> own) {
  std::string identities;
  for (const GpuDevice *device : own)
    identities += device->identity();
  std::set<std::string> distinct;
  for (const std::string &theirs : setting.processes.allGather(identities, "comparing the GPUs"))
    for (size_t start = 0; start < theirs.size(); start += sizeof(CUuuid))
      distinct.insert(theirs.substr(start, sizeof(CUuuid)));
  if (std::ssize(distinct) == setting.executable.mesh.deviceCount())
    return false;
  if (setting.processes.size() > 1)
    throw InputError("the mesh has " + std::to_string(setting.executable.mesh.deviceCount()) +
                     " devices, but the job only " + std::to_string(distinct.size()) +
                     " GPUs; devices can share a GPU only within a job of one process");
  return true;
}

static Devices makeDevices(const DeviceSetting &setting) {
  Image image = Image::decode(setting.executable.library);
  auto failed = std::make_shared<std::atomic<bool>>(false);
  Devices devices;
  std::vector<GpuDevice *> own;
  for (int64_t id = setting.range.first; id < setting.range.end; ++id) {
    auto device = std::make_unique<GpuDevice>(
        setting, id, ordinalOf(setting.processes, setting.range, id), image, failed);
    own.push_back(device.get());
    devices.push_back(std::move(device));
  }
  if (setting.executable.transfers.empty())
    return devices;
  Connector connector =
      sharesGpus(setting, own) ? connectByCopies(*failed) : connectByNccl(setting);
  ThreadPool(std::ssize(own), Waiting::Sleep)
      .runAndRethrow(std::ssize(own), [&](int64_t index, int) { own[index]->connect(connector); });
  return devices;
}

const DeviceKind kCudaDevices{requireRunnable, freeBytes, makeDevices};

} // namespace mw::cuda
