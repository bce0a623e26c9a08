#include "runtime/cuda/Reserve.h"

#include <algorithm>

namespace mw::cuda {

/// A tile of up to the first size goes in one round, and a larger one in four or more.
constexpr int64_t kSmallTileBytes = 1 << 20, kMostStagingBytes = 128 << 20;
/// cuBLAS asks for at least the first, and can use the second on the largest GPUs.
constexpr int64_t kLeastBlasBytes = 16 << 10, kMostBlasBytes = 32 << 20;

Reserve Reserve::of(const Executable &executable) {
  Reserve reserve;
  for (const Transfer &transfer : executable.transfers) {
    const Collective &collective = transfer.collective;
    if (collective.kind == CollectiveKind::Permute || collective.kind == CollectiveKind::Slice)
      continue;
    int64_t tile = std::max(elementCount(collective.from.localShape()),
                            elementCount(collective.to.localShape())) *
                   byteWidth(transfer.dtype);
    int64_t members = groupSize(collective.axes),
            round = std::clamp(tile / 4, std::min(tile, kSmallTileBytes), kMostStagingBytes / 2);
    reserve.stagingBytes =
        std::max(reserve.stagingBytes, 2 * members * roundUp(ceilDiv(round, members), 16));
  }
  for (const Kernel &kernel : executable.kernels)
    for (const Kernel::Stage &stage : kernel.stages)
      if (const std::optional<Gemm> &gemm = stage.gemm)
        reserve.blasBytes = std::max(reserve.blasBytes,
                                     std::clamp(roundUp(std::max(gemm->m, gemm->n) * gemm->k, 256),
                                                kLeastBlasBytes, kMostBlasBytes));
  return reserve;
}

} // namespace mw::cuda
