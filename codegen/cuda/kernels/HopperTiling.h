// Which attention the kernels for sm_90a take, and what each of their launches needs.
#pragma once

#include "codegen/cuda/kernels/AttentionTiling.h"

namespace mw::cuda {

/// The columns of a tile that one TMA box and one swizzled panel hold.
constexpr int64_t kPanelColumns = 64;

/// One launch, as `HopperTiling` in device/HopperSchedule.cuh has it.
struct HopperTiling {
  enum class Computes : uint8_t {
    Outputs,
    QueryGrads,
    KeyAndValueGrads,
    KeyGrads,
    ValueGrads
  } computes;
  TileSizes tile;

  bool holdsRows() const { return computes <= Computes::QueryGrads; }
  int64_t visited() const { return holdsRows() ? tile.keys : tile.rows; }
  /// Of all heads.
  int64_t rowTiles(const AttentionSizes &sizes) const;
  int64_t keyTiles(const AttentionSizes &sizes) const;
  int64_t blocks(const AttentionSizes &sizes) const;
  int64_t sharedMemoryBytes(const AttentionSizes &sizes) const;
  /// "QueryGrads".
  const char *name() const;
  std::string str() const;
};

std::vector<HopperTiling> hopperTilingsOf(const TableEntry &entry, const AttentionSizes &sizes);

/// None if the `mma.sync` kernels suit the problem better, or if a table that has only those comes
/// first.
std::vector<HopperTiling> chooseHopperTilings(const AttentionSizes &sizes, bool isGrad,
                                              const GpuSubtarget &subtarget);

} // namespace mw::cuda
