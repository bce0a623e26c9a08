// The transport through NCCL, with a communicator for each set of mesh axes that a collective runs
// over. There is none for the whole job, whose buffers would go unused.

#include "runtime/cuda/CommunicatorPlan.h"
#include "runtime/cuda/toolkit/GpuTransport.h"

#include <algorithm>
#include <cstring>
#include <map>

#if __has_include(<nccl.h>)
#include <nccl.h>

namespace mw::cuda {
namespace {

class Nccl {
  /// The status says little by itself, so NCCL's last warning follows it.
  static const char *describe(ncclResult_t status) {
    static const SharedLibrary own = loadLibrary(Library::Nccl);
    thread_local std::string text;
    std::string detail = MW_FUNCTION_OF(own, ncclGetLastError)(nullptr);
    text = MW_FUNCTION_OF(own, ncclGetErrorString)(status) + (detail.empty() ? "" : ": " + detail);
    return text.c_str();
  }
  const SharedLibrary library = loadLibrary(Library::Nccl);

public:
  MW_CALL(ncclGetUniqueId);
  MW_CALL(ncclCommInitRankConfig);
  MW_CALL(ncclCommGetAsyncError);
  MW_CALL(ncclCommAbort);
  MW_CALL(ncclGroupStart);
  MW_CALL(ncclGroupEnd);
  MW_CALL(ncclSend);
  MW_CALL(ncclRecv);
  MW_CALL(ncclAllGather);
  MW_CALL(ncclReduceScatter);
  MW_CALL(ncclAllReduce);
};

const Nccl &nccl() {
  static const Nccl loaded;
  return loaded;
}

ncclDataType_t ncclTypeOf(DType dtype) {
  constexpr std::pair<DType, ncclDataType_t> kTypes[] = {
      {DType::Bool, ncclUint8},    {DType::U8, ncclUint8},    {DType::I8, ncclInt8},
      {DType::I32, ncclInt32},     {DType::I64, ncclInt64},   {DType::F16, ncclFloat16},
      {DType::BF16, ncclBfloat16}, {DType::F32, ncclFloat32}, {DType::F64, ncclFloat64}};
  for (auto [known, type] : kTypes)
    if (known == dtype)
      return type;
  throw RunError("NCCL cannot reduce elements of " + std::string(toString(dtype)));
}

/// The sum of truths is their maximum.
ncclRedOp_t ncclOperationOf(DType dtype, Combiner combiner) {
  if (combiner == Combiner::Min)
    return ncclMin;
  return combiner == Combiner::Max || dtype == DType::Bool ? ncclMax : ncclSum;
}

/// By the axes of a communicator, and the first device of its group.
using UniqueIds = std::map<std::pair<std::vector<Axis>, int64_t>, ncclUniqueId>;

class NcclTransport final : public GpuTransport {
public:
  NcclTransport(const Executable &executable, const UniqueIds &ids, Gpu &gpu, int64_t device,
                const NcclTransport *lent)
      : GpuTransport(executable, gpu) {
    for (const auto &[axes, bytes] : planCommunicators(executable)) {
      if (lent && lent->has(axes)) {
        groups[axes] = lent->groups.at(axes);
        continue;
      }
      Group &group = groups[axes] = {nullptr, executable.mesh.group(device, axes)};
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.maxCTAs = kMostNcclChannels;
      nccl().ncclCommInitRankConfig(&group.communicator, static_cast<int>(group.members.size()),
                                    ids.at({axes, group.members.front()}), group.rankOf(device),
                                    &config);
      // Aborting never waits for a peer, whereas destroying may. Every run has already waited for
      // its work.
      gpu.own([made = group.communicator] { nccl().ncclCommAbort.unchecked(made); });
    }
  }

  bool has(const std::vector<Axis> &axes) const { return groups.contains(axes); }

  void exchange(const std::vector<Axis> &axes, std::span<const DeviceMessage> sends,
                std::span<const DeviceMessage> receives) override {
    const Group &group = groups.at(axes);
    nccl().ncclGroupStart();
    for (auto [peer, data, bytes] : sends)
      nccl().ncclSend(pointerTo(data), bytes, ncclUint8, group.rankOf(peer), group.communicator,
                      stream());
    for (auto [peer, data, bytes] : receives)
      nccl().ncclRecv(pointerTo(data), bytes, ncclUint8, group.rankOf(peer), group.communicator,
                      stream());
    nccl().ncclGroupEnd();
    ++launches;
  }

  void collect(const std::vector<Axis> &axes, std::span<const FlatCollective> group) override {
    ncclComm_t communicator = groups.at(axes).communicator;
    nccl().ncclGroupStart();
    for (auto [kind, source, target, count, dtype, how] : group) {
      if (kind == CollectiveKind::AllGather)
        nccl().ncclAllGather(pointerTo(source), pointerTo(target), count * byteWidth(dtype),
                             ncclUint8, communicator, stream());
      else
        (kind == CollectiveKind::AllReduce ? nccl().ncclAllReduce : nccl().ncclReduceScatter)(
            pointerTo(source), pointerTo(target), count, ncclTypeOf(dtype),
            ncclOperationOf(dtype, how), communicator, stream());
    }
    nccl().ncclGroupEnd();
    ++launches;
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
    /// In rising order.
    std::vector<int64_t> members;

    int rankOf(int64_t device) const {
      return static_cast<int>(std::ranges::lower_bound(members, device) - members.begin());
    }
  };

  static void *pointerTo(GpuAddress address) { return reinterpret_cast<void *>(address); }

  std::map<std::vector<Axis>, Group> groups;
};

/// The process of a group's first device makes its identifier, and all processes learn it.
UniqueIds shareUniqueIds(const DeviceSetting &setting, const NcclTransport *lent) {
  struct Record {
    size_t communicator;
    int64_t first;
    ncclUniqueId id;
  };
  std::vector<CommunicatorPlan> plans = planCommunicators(setting.executable);
  std::string own;
  for (size_t index = 0; index < plans.size(); ++index) {
    const std::vector<Axis> &axes = plans[index].axes;
    for (int64_t device = setting.range.first; device < setting.range.end; ++device) {
      if ((lent && lent->has(axes)) ||
          setting.executable.mesh.group(device, axes).front() != device)
        continue;
      Record record{index, device, {}};
      nccl().ncclGetUniqueId(&record.id);
      own.append(reinterpret_cast<const char *>(&record), sizeof(record));
    }
  }

  UniqueIds ids;
  for (const std::string &theirs : setting.processes.allGather(own, "joining the GPUs")) {
    for (size_t start = 0; start < theirs.size(); start += sizeof(Record)) {
      Record record{};
      std::memcpy(&record, &theirs[start], sizeof(record));
      ids[{plans[record.communicator].axes, record.first}] = record.id;
    }
  }
  return ids;
}

} // namespace

Connector connectByNccl(const DeviceSetting &setting, const GpuTransport *anyLent) {
  return [ids = shareUniqueIds(setting, dynamic_cast<const NcclTransport *>(anyLent)),
          &executable = setting.executable](Gpu &gpu, int64_t device, const GpuTransport *lent) {
    return std::make_unique<NcclTransport>(executable, ids, gpu, device,
                                           dynamic_cast<const NcclTransport *>(lent));
  };
}

} // namespace mw::cuda

#else

mw::cuda::Connector mw::cuda::connectByNccl(const DeviceSetting &, const GpuTransport *) {
  throw RunError("this build cannot use several GPUs; install NCCL's headers and build again, or "
                 "make only one GPU visible with CUDA_VISIBLE_DEVICES");
}

#endif
