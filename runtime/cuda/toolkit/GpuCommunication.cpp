#include "runtime/cuda/toolkit/GpuCommunication.h"

#include "support/Spelling.h"

namespace mw::cuda {

GpuCommunication::GpuCommunication(const Executable &executable, int64_t device, Gpu &gpu,
                                   CUstream computing, const std::byte *staging,
                                   std::unique_ptr<GpuTransport> transport, LocalDevices &local)
    : executable(executable), device(device), local(local), computing(computing),
      link(std::move(transport)), queue(executable, device, onGpu(staging), *link),
      started(gpu.createEvent()), arrived(executable.transfers.size()) {
  std::ranges::generate(arrived, [&] { return gpu.createEvent(); });
  std::tie(reached, reachedOnGpu) = gpu.allocateHostWord();
}

void GpuCommunication::beginRun(bool mayLoadKernels) {
  launchesTogether = mayLoadKernels;
  ordinal = 0;
  std::atomic_ref<uint32_t>(*reached).store(0);
}

void GpuCommunication::finishQueuing() {
  if (launchesTogether)
    local.finishQueuing();
}

int64_t GpuCommunication::start(const StartedTransfer &transfer) {
  int64_t launches =
      !group.empty() && group.back().number + 1 != transfer.number ? launchGroup() : 0;
  group.push_back(transfer);
  return launches + (executable.transfers[transfer.number].groupsWithNext ? 0 : launchGroup());
}

int64_t GpuCommunication::wait(size_t transfer) {
  int64_t launches =
      std::ranges::count(group, transfer, &StartedTransfer::number) > 0 ? launchGroup() : 0;
  driver().cuStreamWaitEvent(computing, arrived[transfer], 0);
  return launches;
}

int64_t GpuCommunication::launchGroup() {
  auto transfers = static_cast<uint32_t>(arrived.size());
  ordinal = ordinal % (UINT32_MAX / transfers - 1) + 1;
  lastQueued = group.back().number;
  driver().cuEventRecord(started, computing);
  driver().cuStreamWaitEvent(link->stream(), started, 0);
  driver().cuStreamWriteValue32(link->stream(), reachedOnGpu, ordinal * transfers + lastQueued,
                                CU_STREAM_WRITE_VALUE_DEFAULT);
  if (launchesTogether)
    local.launchTogether(
        device, lastQueued,
        executable.mesh.group(device, executable.transfers[lastQueued].collective.axes),
        [&] { queue.queue(group); });
  else
    queue.queue(group);
  for (const StartedTransfer &each : std::exchange(group, {}))
    driver().cuEventRecord(arrived[each.number], link->stream());
  return link->takeLaunches();
}

std::string GpuCommunication::describePending() const {
  constexpr size_t kMostNamed = 7;
  uint32_t stamp = progress();
  const Transfer &transfer =
      executable.transfers[stamp > 0 ? stamp % arrived.size() : lastQueued.load()];
  std::vector<std::string> peers;
  for (int64_t member : executable.mesh.group(device, transfer.collective.axes))
    if (member != device)
      peers.push_back(std::to_string(member));
  return "device " + std::to_string(device) + " still waits for " +
         (peers.size() > kMostNamed ? "one of " + std::to_string(peers.size()) + " devices"
                                    : "device " + join(peers, " or ")) +
         " in " + transfer.describe(executable.mesh);
}

} // namespace mw::cuda
