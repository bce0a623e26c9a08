#include "codegen/cuda/kernels/HopperTiling.h"

namespace mw::cuda {

/// Of an H100 SXM or an H200. On a GPU with fewer, the last blocks find no work left.
constexpr int64_t kMultiprocessors = 132;

int64_t HopperTiling::rowTiles(const AttentionSizes &sizes) const {
  return sizes.heads * sizes.groups * ceilDiv(sizes.rows / sizes.groups, tile.rows);
}

int64_t HopperTiling::keyTiles(const AttentionSizes &sizes) const {
  return sizes.heads * ceilDiv(sizes.keys, tile.keys);
}

int64_t HopperTiling::blocks(const AttentionSizes &sizes) const {
  return std::min(holdsRows() ? rowTiles(sizes) : keyTiles(sizes), kMultiprocessors);
}

/// The kernel asserts that this is enough for its `AttentionStorage`.
int64_t HopperTiling::sharedMemoryBytes(const AttentionSizes &sizes) const {
  constexpr int64_t kBarriersAndNotes = 512, kRowStatistics = 16;
  int64_t first = 2 * roundUp(sizes.d, kPanelColumns), second = 2 * roundUp(sizes.e, kPanelColumns);
  bool holdsSecond = computes != Computes::Outputs && computes != Computes::ValueGrads;
  return roundUp(kHopperHeldLines * (first + (holdsSecond ? second : 0)) +
                     tile.stages * visited() *
                         (first + second + (holdsRows() ? 0 : kRowStatistics)) +
                     kBarriersAndNotes,
                 1024);
}

const char *HopperTiling::name() const {
  return std::array{"Outputs", "QueryGrads", "KeyAndValueGrads", "KeyGrads",
                    "ValueGrads"}[llvm::to_underlying(computes)];
}

std::string HopperTiling::str() const {
  return llvm::formatv("HopperTiling<HopperKernel::{0}, {1}, {2}>", name(), visited(), tile.stages);
}

std::vector<HopperTiling> hopperTilingsOf(const TableEntry &entry, const AttentionSizes &sizes) {
  using enum HopperTiling::Computes;
  constexpr int64_t kMostColumnsOfSums = 256;
  if (entry.pass == AttentionPass::HopperForward)
    return {{Outputs, entry.tile}};
  if (roundUp(sizes.d, kPanelColumns) + roundUp(sizes.e, kPanelColumns) <= kMostColumnsOfSums)
    return {{QueryGrads, *entry.queries}, {KeyAndValueGrads, entry.tile}};
  return {{QueryGrads, *entry.queries}, {KeyGrads, entry.tile}, {ValueGrads, entry.tile}};
}

/// Few queries over many keys, as in decoding, need the kernel that splits the keys.
static bool fillsHopperTiles(const AttentionSizes &sizes, bool isGrad) {
  int64_t queries = sizes.rows / sizes.groups;
  bool needsSplit = !isGrad && sizes.keys > 16 * queries &&
                    2 * sizes.heads * sizes.rows < kMultiprocessors * kHopperHeldLines;
  return sizes.block >= kHopperHeldLines && !needsSplit &&
         std::min({queries, sizes.keys, sizes.d, sizes.e}) >= kPanelColumns;
}

std::vector<HopperTiling> chooseHopperTilings(const AttentionSizes &sizes, bool isGrad,
                                              const GpuSubtarget &subtarget) {
  if (!subtarget.isHopper() || !sizes.usesTensorCores || !fillsHopperTiles(sizes, isGrad))
    return {};
  int64_t head = std::max(sizes.d, sizes.e);
  for (const TilingTable &table : subtarget.tilings) {
    if (const TableEntry *entry =
            table.find(isGrad ? AttentionPass::HopperBackward : AttentionPass::HopperForward, head,
                       sizes.hasCode))
      return hopperTilingsOf(*entry, sizes);
    if (table.find(isGrad ? AttentionPass::Backward : AttentionPass::Forward, head, sizes.hasCode))
      break;
  }
  return {};
}

} // namespace mw::cuda
