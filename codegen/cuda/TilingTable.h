// The tilings of the tensor cores' attention kernels. They are data: tilings/ has a table for each
// architecture, and `scripts/gpu-check` measures better ones.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mw::cuda {

/// `Decode` is the forward pass of a problem whose rows fit in one tile of that pass. The last two
/// have the kernels for sm_90a.
enum class AttentionPass : uint8_t { Forward, Decode, Backward, HopperForward, HopperBackward };

/// As a table spells them, in the order of the enumeration.
constexpr std::array kAttentionPasses{"forward", "decode", "backward", "hopper-forward",
                                      "hopper-backward"};

constexpr bool isForHopper(AttentionPass pass) { return pass >= AttentionPass::HopperForward; }

/// A block of those kernels holds so many queries or keys, and has three warpgroups.
constexpr int64_t kHopperHeldLines = 128, kHopperWarps = 12;

/// The most that one kernel takes. A small problem, or a small `--block`, gets less.
struct TileSizes {
  int64_t rows, keys, warps, stages;
};

struct TableEntry {
  AttentionPass pass;
  /// The widest head that the entry serves.
  int64_t head;
  /// Whether it is only for attention with score or dropout code, which needs more registers.
  bool hasCode = false;
  TileSizes tile;
  /// Forward and decode: the keys are split until a launch has about so many blocks.
  int64_t blocks = 1;
  /// Backward: among how many blocks the columns of a head are divided.
  int64_t parts = 1;
  /// Backward: the tile of a separate kernel for the queries' gradients, if there is one.
  std::optional<TileSizes> queries;
};

class TilingTable {
public:
  /// Latent attention's absorbed form is wider than any head that is trained.
  static constexpr int64_t widestHead(AttentionPass pass) {
    return pass >= AttentionPass::Backward ? 256 : 576;
  }

  /// The table in tilings/ of this name, such as "sm_90". It is empty if there is none.
  static TilingTable shipped(std::string_view name);
  /// Throws an InputError, which begins with `origin`.
  static TilingTable parse(std::string_view json, const std::string &origin);

  /// Of the entries that serve this problem, the one for the narrowest head, and then the one with
  /// code. Null if there is none.
  const TableEntry *find(AttentionPass pass, int64_t head, bool hasCode) const;

  std::vector<TableEntry> entries;
};

} // namespace mw::cuda
