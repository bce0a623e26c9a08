// Fits an entry of the table of tilings to one attention, and says what its launch then needs.
#pragma once

#include "codegen/cuda/GpuSubtarget.h"

namespace mw::cuda {

/// A row is one query of one group, and `heads` includes the batch.
struct AttentionSizes {
  int64_t heads = 1, groups = 1, rows = 1, keys = 1, d = 1, e = 1;
  /// The most queries, and the most keys, in a tile.
  int64_t block = 1;
  /// Of the type of the scores.
  int64_t realBytes = 4;
  bool usesTensorCores = true;
  /// Whether it has score or dropout code.
  bool hasCode = false;

  /// Among how many warps the forward kernel divides the values' columns.
  int64_t columnWarps() const { return e > 256 ? 2 : 1; }
  /// Whether the tensor cores' kernels take heads of these sizes.
  bool fitsTensorCores(AttentionPass pass) const {
    return d <= TilingTable::widestHead(pass) &&
           (e <= 256 || (pass != AttentionPass::Backward && e <= 512 && e % 32 == 0));
  }
};

/// The kernels under device/, by what they compute.
enum class AttentionKernel : uint8_t { Outputs, QueryGrads, KeyGrads, AllGrads };

/// One launch. The numbers are those of `Tiling` in device/AttentionBlock.cuh.
struct Tiling {
  AttentionKernel kernel;
  TileSizes tile;
  int64_t parts = 1;

  bool holdsRows() const {
    return kernel == AttentionKernel::Outputs || kernel == AttentionKernel::QueryGrads;
  }
  int64_t threads() const { return 32 * tile.warps; }
  int64_t blocks(const AttentionSizes &sizes) const;
  int64_t sharedMemoryBytes(const AttentionSizes &sizes) const;
  std::string str() const;
};

Tiling chooseForwardTiling(const AttentionSizes &sizes, const GpuSubtarget &subtarget);
/// One kernel for all gradients, or one for the queries' and then one for the others.
std::vector<Tiling> chooseBackwardTilings(const AttentionSizes &sizes,
                                          const GpuSubtarget &subtarget);

/// Throws an InputError, which begins with `origin`, if the GPU lacks the shared memory for one.
void requireEntriesFit(const TilingTable &table, const GpuSubtarget &subtarget,
                       const std::string &origin);

} // namespace mw::cuda
