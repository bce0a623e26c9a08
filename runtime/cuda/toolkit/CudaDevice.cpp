// Gives each of a process's devices a GPU, and connects them. A process makes contexts only on the
// GPUs of its own devices.

#include "runtime/cuda/CudaDevice.h"

#include "runtime/ThreadPool.h"
#include "runtime/cuda/toolkit/GpuDevice.h"

#include <map>
#include <set>

namespace mw::cuda {
namespace {

/// Which GPU each device of the job has. Processes may see different GPUs under the same ordinals,
/// so they compare UUIDs.
class GpuAssignment {
public:
  /// Throws an InputError if the job cannot run so.
  GpuAssignment(const Mesh &mesh, const Processes &processes) {
    // A host's devices take the visible GPUs round-robin.
    int64_t own = processes.ownDevices(mesh.deviceCount()).count();
    std::string record;
    for (int64_t index = 0; index < own; ++index) {
      ordinals.push_back(
          static_cast<int>((processes.rankOnThisHost() * own + index) % GpuProperties::count()));
      record += GpuProperties(ordinals.back()).uuid();
    }
    // NCCL takes two ranks on one GPU if it is told that they are on different hosts.
    const char *host = std::getenv("NCCL_HOSTID");
    std::set<std::string> distinctForNccl;
    for (const std::string &theirs :
         processes.allGather(record + (host ? host : ""), "comparing the GPUs")) {
      for (size_t start = 0; start < record.size(); start += sizeof(CUuuid)) {
        std::string uuid = theirs.substr(start, sizeof(CUuuid));
        ++devicesByUuid[uuid];
        distinctForNccl.insert(uuid + theirs.substr(record.size()));
      }
    }
    suitsNccl = std::ssize(distinctForNccl) == mesh.deviceCount();
    if (!suitsNccl && processes.size() > 1)
      throw InputError("the mesh has " + std::to_string(mesh.deviceCount()) +
                       " devices, but the job only " + std::to_string(devicesByUuid.size()) +
                       " GPUs; devices can share a GPU only within a job of one process");
  }

  int64_t devicesOn(const GpuProperties &gpu) const { return devicesByUuid.at(gpu.uuid()); }

  /// For this process's devices.
  std::vector<int> ordinals;
  bool suitsNccl;

private:
  std::map<std::string, int64_t> devicesByUuid;
};

} // namespace

/// A context takes most of a second to make, so each is kept once it has been used.
static const Gpu &keptGpu(int ordinal) {
  static auto *const kept = new std::map<int, Gpu>;
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  const Gpu &gpu = kept->try_emplace(ordinal, ordinal).first->second;
  gpu.enter();
  return gpu;
}

std::optional<int> firstGpuCapability() try {
  return hasGpu() ? std::optional(GpuProperties(0).capability()) : std::nullopt;
} catch (const RunError &error) {
  throw RunError(error.what() + std::string("; to compile without asking the driver, give --arch"));
}

static void requireCapability(const GpuProperties &gpu, const Platform &platform) {
  int needed = std::strtol(platform.arch.substr(platform.arch.find('_') + 1).c_str(), nullptr, 10);
  if (gpu.capability() < needed)
    throw InputError("code for " + platform.arch + " cannot run on this " + gpu.name() +
                     ", which is sm_" + std::to_string(gpu.capability()) +
                     "; compile for that, if it is sm_80 or later");
}

static void requireRunnable(const Platform &platform) {
  requireCapability(GpuProperties(0), platform);
}

static int64_t freeBytes(const Executable &executable, const Processes &processes, int64_t) {
  // For the code of kernels, cuBLAS's included, their threads' stacks, and graphs.
  constexpr int64_t kLeftToDriver = 512 << 20;
  GpuAssignment assignment(executable.mesh, processes);
  int64_t least = INT64_MAX;
  for (int ordinal : assignment.ordinals) {
    const Gpu &gpu = keptGpu(ordinal);
    least = std::min(least, (gpu.freeBytes() - kLeftToDriver) / assignment.devicesOn(gpu));
  }
  // The peak that this is compared with counts NCCL's buffers, which copies do not need.
  if (!assignment.suitsNccl)
    least += Reserve::of(executable).ncclBytes - copyScratchBytes(executable);
  return least;
}

static Devices makeDevices(const DeviceSetting &setting) {
  const Executable &executable = setting.executable;
  Images images = Images::decode(executable.library);
  GpuAssignment assignment(executable.mesh, setting.processes);
  auto local = std::make_shared<LocalDevices>(setting.range.first, setting.range.count());
  Devices devices;
  for (int64_t id = setting.range.first; int ordinal : assignment.ordinals) {
    requireCapability(GpuProperties(ordinal), executable.platform);
    devices.push_back(std::make_unique<GpuDevice>(setting, id++, ordinal, images, local));
  }
  if (executable.transfers.empty())
    return devices;

  auto lender = [&](int64_t index) {
    return setting.lenders.empty() ? nullptr
                                   : static_cast<const GpuDevice *>(setting.lenders[index].get());
  };
  Connector connector = assignment.suitsNccl
                            ? connectByNccl(setting, lender(0) ? lender(0)->transport() : nullptr)
                            : connectByCopies(executable, *local);
  ThreadPool(std::ssize(devices), Waiting::Sleep)
      .runAndRethrow(std::ssize(devices), [&](int64_t index, int) {
        static_cast<GpuDevice &>(*devices[index]).connect(connector, lender(index));
      });
  return devices;
}

const DeviceKind kCudaDevices{requireRunnable, freeBytes, makeDevices};

} // namespace mw::cuda
