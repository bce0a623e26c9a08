// The transport through NCCL, with a communicator for each set of mesh axes that a collective runs
// over.

#include "runtime/cuda/toolkit/GpuTransport.h"

#include <algorithm>

#if __has_include(<nccl.h>)
#include <nccl.h>

namespace mw::cuda {
namespace {

class Nccl {
  static const char *describe(ncclResult_t status) {
    return MW_FUNCTION_OF(Nccl().library, ncclGetErrorString)(status);
  }
  const SharedLibrary library{"NCCL",
                              {"libnccl.so.2", MW_CUDA_LIBRARY_DIR "/libnccl.so.2"},
                              "install it, or make only one GPU visible with CUDA_VISIBLE_DEVICES"};

public:
  MW_CALL(ncclGetUniqueId);
  MW_CALL(ncclCommInitRank);
  MW_CALL(ncclCommSplit);
  MW_CALL(ncclCommGetAsyncError);
  MW_CALL(ncclCommAbort);
  MW_CALL(ncclGroupStart);
  MW_CALL(ncclGroupEnd);
  MW_CALL(ncclSend);
  MW_CALL(ncclRecv);
  MW_CALL(ncclAllGather);
};

const Nccl &nccl() {
  static const Nccl loaded;
  return loaded;
}

class NcclTransport final : public GpuTransport {
public:
  NcclTransport(const Executable &executable, ncclUniqueId id, Gpu &gpu, int64_t device,
                CUstream stream)
      : stream(stream) {
    // Aborting never waits for a peer, whereas destroying may. Every run has already waited for its
    // work.
    auto keep = [&](ncclComm_t made) { gpu.own([made] { nccl().ncclCommAbort.unchecked(made); }); };
    ncclComm_t world = nullptr;
    nccl().ncclCommInitRank(&world, static_cast<int>(executable.mesh.deviceCount()), id,
                            static_cast<int>(device));
    keep(world);
    for (const Transfer &transfer : executable.transfers) {
      Group &group = groups[transfer.collective.axes];
      if (!group.communicator) {
        group.members = executable.mesh.group(device, transfer.collective.axes);
        nccl().ncclCommSplit(world, static_cast<int>(group.members.front()), group.rankOf(device),
                             &group.communicator, nullptr);
        keep(group.communicator);
      }
      groupOf.push_back(&group);
    }
  }

  void exchange(size_t transfer, std::span<const DeviceMessage> sends,
                std::span<const DeviceMessage> receives) override {
    const Group &group = *groupOf[transfer];
    nccl().ncclGroupStart();
    for (auto [peer, data, bytes] : sends)
      nccl().ncclSend(data, bytes, ncclUint8, group.rankOf(peer), group.communicator, stream);
    for (auto [peer, data, bytes] : receives)
      nccl().ncclRecv(data, bytes, ncclUint8, group.rankOf(peer), group.communicator, stream);
    nccl().ncclGroupEnd();
  }

  bool gather(size_t transfer, const std::byte *source, std::byte *target, int64_t bytes) override {
    nccl().ncclAllGather(source, target, bytes, ncclUint8, groupOf[transfer]->communicator, stream);
    return true;
  }

  void poll() override {
    for (const auto &[axes, group] : groups) {
      ncclResult_t state = ncclSuccess;
      nccl().ncclCommGetAsyncError(group.communicator, &state);
      nccl().ncclCommGetAsyncError.check(state);
    }
  }

  bool canBeCaptured() const override { return true; }

private:
  struct Group {
    ncclComm_t communicator = nullptr;
    std::vector<int64_t> members;

    int rankOf(int64_t device) const {
      return static_cast<int>(std::ranges::find(members, device) - members.begin());
    }
  };

  CUstream stream;
  std::map<std::vector<Axis>, Group> groups;
  /// By transfer.
  std::vector<const Group *> groupOf;
};

} // namespace

Connector connectByNccl(const DeviceSetting &setting) {
  ncclUniqueId id{};
  if (setting.processes.isFirst())
    nccl().ncclGetUniqueId(&id);
  setting.processes.broadcast(std::as_writable_bytes(std::span(&id, 1)), "joining the GPUs");
  return [id, &executable = setting.executable](Gpu &gpu, int64_t device, CUstream stream) {
    return std::make_unique<NcclTransport>(executable, id, gpu, device, stream);
  };
}

} // namespace mw::cuda

#else

mw::cuda::Connector mw::cuda::connectByNccl(const DeviceSetting &) {
  throw RunError("this build cannot use several GPUs; install NCCL's headers and build again, or "
                 "make only one GPU visible with CUDA_VISIBLE_DEVICES");
}

#endif
