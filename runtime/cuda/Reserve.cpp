#include "runtime/cuda/Reserve.h"

#include "runtime/cuda/CommunicatorPlan.h"

#include <algorithm>

namespace mw::cuda {

/// A tile of up to this size goes in one round, and a larger one in four or more.
constexpr int64_t kSmallTileBytes = 1 << 20;

/// cuBLAS asks for at least the first, and can use the second on the largest GPUs.
constexpr int64_t kLeastBlasBytes = 16 << 10, kMostBlasBytes = 32 << 20;

bool stagesMessages(const Transfer &transfer) {
  return transfer.algorithm == CollectiveAlgorithm::PointToPoint &&
         transfer.collective.kind != CollectiveKind::Permute &&
         transfer.collective.kind != CollectiveKind::Slice;
}

int64_t messageStagingBytes(const Executable &executable) {
  int64_t most = 0;
  for (const Transfer &transfer : executable.transfers) {
    if (!stagesMessages(transfer))
      continue;
    int64_t tile = largerTileBytes(transfer.collective, transfer.dtype);
    int64_t members = groupSize(transfer.collective.axes),
            round = std::clamp(tile / 4, std::min(tile, kSmallTileBytes), kMostBytesInRound);
    most = std::max(most, 2 * members * roundUp(ceilDiv(round, members), 16));
  }
  return most;
}

Reserve Reserve::of(const Executable &executable) {
  Reserve reserve{.stagingBytes = messageStagingBytes(executable)};
  for (int64_t inGroup = 0; const Transfer &transfer : executable.transfers) {
    auto [source, target] =
        FlatBuffers::of(transfer.algorithm, transfer.collective, transfer.dtype);
    inGroup += roundUp(source, kStagingAlignment) + roundUp(target, kStagingAlignment);
    reserve.stagingBytes = std::max(reserve.stagingBytes, inGroup);
    inGroup = transfer.groupsWithNext ? inGroup : 0;
  }
  for (const CommunicatorPlan &communicator : planCommunicators(executable))
    reserve.ncclBytes += communicator.bytes;

  for (const Kernel &kernel : executable.kernels)
    for (const Kernel::Stage &stage : kernel.stages)
      if (const std::optional<Gemm> &gemm = stage.gemm)
        reserve.blasBytes = std::max(reserve.blasBytes,
                                     std::clamp(roundUp(std::max(gemm->m, gemm->n) * gemm->k, 256),
                                                kLeastBlasBytes, kMostBlasBytes));
  return reserve;
}

} // namespace mw::cuda
