#include "codegen/cuda/kernels/AttentionTiling.h"

#include "codegen/cuda/kernels/HopperTiling.h"
#include "support/Error.h"
#include "support/Quantity.h"

namespace mw::cuda {

/// The tensor cores multiply nothing smaller than this, squared.
constexpr int64_t kFragment = 16;

std::string Tiling::str() const {
  return llvm::formatv("Tiling<{0}, {1}, {2}, {3}, {4}, {5}>", threads(), tile.rows, tile.keys,
                       tile.stages, parts, holdsRows());
}

int64_t Tiling::blocks(const AttentionSizes &sizes) const {
  return sizes.heads * parts *
         (holdsRows() ? ceilDiv(sizes.rows, tile.rows) : ceilDiv(sizes.keys, tile.keys));
}

/// Follows the kernels' calls of `SharedMemory::take`.
int64_t Tiling::sharedMemoryBytes(const AttentionSizes &sizes) const {
  int64_t total = 0;
  auto take = [&](std::initializer_list<int64_t> arrays) {
    for (int64_t bytes : arrays)
      total += roundUp(bytes, 128);
  };
  auto [rows, keys, warps, stages] = tile;
  int64_t visits =
      holdsRows() ? ceilDiv(ceilDiv(sizes.keys, keys), parts) : ceilDiv(sizes.rows, rows);
  take({4 * ceilDiv(visits, 32), 4 * ceilDiv(visits, 32)});

  if (!sizes.usesTensorCores) {
    int64_t scores = rows * keys * sizes.realBytes, column = rows * sizes.realBytes;
    kernel == AttentionKernel::Outputs ? take({scores, column, 2 * column})
                                       : take({scores, scores});
    return total;
  }
  auto lineOf = [](int64_t columns) { return 2 * (roundUp(columns, kFragment) + 8); };
  int64_t d = lineOf(sizes.d), e = lineOf(sizes.e);
  switch (kernel) {
  case AttentionKernel::Outputs: {
    take({rows * d, stages * keys * d, stages * keys * e, 16});
    // Warps that divided the keys then merge their results in the same memory.
    int64_t keyWarps = ceilDiv(warps / sizes.columnWarps() * kFragment, rows);
    return std::max(total, (keyWarps - 1) * rows * 4 *
                               (roundUp(sizes.e, kFragment) + 8 * sizes.columnWarps()));
  }
  case AttentionKernel::QueryGrads:
    take({rows * d, rows * e, stages * keys * d, stages * keys * e});
    return total;
  case AttentionKernel::AllGrads:
    take({4, keys * lineOf(rows)});
    [[fallthrough]];
  case AttentionKernel::KeyGrads:
    take({keys * d, keys * e, stages * rows * d, stages * rows * e, stages * rows * 16});
    return total;
  }
  llvm_unreachable("all kernels are handled");
}

/// Drops the warps for which the tile has no fragment.
static Tiling withBusyWarps(Tiling tiling, const AttentionSizes &sizes) {
  auto &[rows, keys, warps, stages] = tiling.tile;
  int64_t fragments = (tiling.holdsRows() ? rows : keys) / kFragment;
  if (tiling.kernel == AttentionKernel::Outputs)
    fragments *= keys / kFragment * sizes.columnWarps();
  // The warps divide a whole tile of the queries' gradients, which fewer could not hold.
  if (tiling.kernel == AttentionKernel::AllGrads && fragments < warps)
    rows = std::max(rows * fragments / warps, kFragment);
  warps = std::clamp(warps, sizes.columnWarps(), fragments);
  return tiling;
}

/// Shrinks a tile to the problem and its block, and then to the shared memory that the bitmaps of a
/// very long problem leave.
static Tiling fitted(Tiling tiling, const AttentionSizes &sizes, const GpuSubtarget &subtarget) {
  auto shrink = [](int64_t &size, int64_t needed, int64_t most) {
    while (size > kFragment && (size > most || size / 2 >= needed))
      size /= 2;
  };
  TileSizes &tile = tiling.tile;
  shrink(tile.rows, sizes.rows, sizes.block * sizes.groups);
  shrink(tile.keys, sizes.keys, sizes.block);
  int64_t &held = tiling.holdsRows() ? tile.rows : tile.keys;
  while (held > kFragment &&
         withBusyWarps(tiling, sizes).sharedMemoryBytes(sizes) > subtarget.sharedMemoryBytes)
    held /= 2;
  return withBusyWarps(tiling, sizes);
}

static Tiling plainTiling(AttentionKernel kernel, const AttentionSizes &sizes) {
  return {kernel,
          {.rows = std::min<int64_t>({sizes.rows, sizes.block * sizes.groups, 16}),
           .keys = std::min<int64_t>({sizes.keys, sizes.block, 32}),
           .warps = 4,
           .stages = 1}};
}

static const TableEntry &entryFor(AttentionPass pass, const AttentionSizes &sizes,
                                  const GpuSubtarget &subtarget) {
  int64_t head = std::min(std::max(sizes.d, sizes.e), TilingTable::widestHead(pass));
  for (const TilingTable &table : subtarget.tilings)
    if (const TableEntry *entry = table.find(pass, head, sizes.hasCode))
      return *entry;
  llvm_unreachable("a shipped table serves every pass and head");
}

Tiling chooseForwardTiling(const AttentionSizes &sizes, const GpuSubtarget &subtarget) {
  constexpr int64_t kFewestTilesInPart = 4, kMostParts = 128;
  const TableEntry *entry = &entryFor(AttentionPass::Decode, sizes, subtarget);
  if (sizes.rows > entry->tile.rows)
    entry = &entryFor(AttentionPass::Forward, sizes, subtarget);
  Tiling tiling = sizes.usesTensorCores
                      ? fitted({AttentionKernel::Outputs, entry->tile}, sizes, subtarget)
                      : plainTiling(AttentionKernel::Outputs, sizes);
  tiling.parts = std::clamp<int64_t>(std::min(entry->blocks / tiling.blocks(sizes),
                                              sizes.keys / (kFewestTilesInPart * tiling.tile.keys)),
                                     1, kMostParts);
  return tiling;
}

static std::vector<Tiling> tilingsOf(const TableEntry &entry) {
  if (entry.pass != AttentionPass::Backward)
    return {{AttentionKernel::Outputs, entry.tile}};
  if (!entry.queries)
    return {{AttentionKernel::AllGrads, entry.tile, entry.parts}};
  return {{AttentionKernel::QueryGrads, *entry.queries},
          {AttentionKernel::KeyGrads, entry.tile, entry.parts}};
}

std::vector<Tiling> chooseBackwardTilings(const AttentionSizes &sizes,
                                          const GpuSubtarget &subtarget) {
  if (!sizes.usesTensorCores)
    return {plainTiling(AttentionKernel::QueryGrads, sizes),
            plainTiling(AttentionKernel::KeyGrads, sizes)};
  std::vector<Tiling> tilings = tilingsOf(entryFor(AttentionPass::Backward, sizes, subtarget));
  for (Tiling &tiling : tilings)
    tiling = fitted(tiling, sizes, subtarget);
  return tilings;
}

static int64_t mostSharedMemory(const TableEntry &entry) {
  AttentionSizes sizes{.d = entry.head, .e = std::min<int64_t>(entry.head, 512)};
  int64_t most = 0;
  if (isForHopper(entry.pass))
    for (const HopperTiling &tiling : hopperTilingsOf(entry, sizes))
      most = std::max(most, tiling.sharedMemoryBytes(sizes));
  else
    for (const Tiling &tiling : tilingsOf(entry))
      most = std::max(most, withBusyWarps(tiling, sizes).sharedMemoryBytes(sizes));
  return most;
}

void requireEntriesFit(const TilingTable &table, const GpuSubtarget &subtarget,
                       const std::string &origin) {
  for (const TableEntry &entry : table.entries) {
    const char *pass = kAttentionPasses[llvm::to_underlying(entry.pass)];
    if (isForHopper(entry.pass) && !subtarget.isHopper())
      throw InputError(llvm::formatv("{0}: '{1}' is only for sm_90, and not for {2}", origin, pass,
                                     subtarget.name));
    if (int64_t bytes = mostSharedMemory(entry); bytes > subtarget.sharedMemoryBytes)
      throw InputError(llvm::formatv(
          "{0}: the {1} tiling for heads of {2} needs {3} of shared memory, but {4} has {5}",
          origin, pass, entry.head, formatBytes(bytes), subtarget.name,
          formatBytes(subtarget.sharedMemoryBytes)));
  }
}

} // namespace mw::cuda
