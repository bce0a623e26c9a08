// The form in which an attention runs, and how that is kept on the op.
#pragma once

#include "ir/Ops.h"
#include "passes/propagate/Projection.h"

namespace mw {

enum class AttentionForm : uint8_t {
  Standard,  ///< All scores of a device's queries exist at once.
  Blockwise, ///< One kernel takes the keys a block at a time.
  Ring,      ///< Keys and values go round the devices across which the length is sharded.
  AllGather, ///< Each of those devices gathers all keys and values.
  Ulysses,   ///< They trade their shards of the length for shards of the heads.
  Hybrid,    ///< Ulysses within groups of them, and a ring across the groups.
  SplitKv,   ///< Keys and values stay; all queries visit each shard, and the results are merged.
  Halo,      ///< Each device fetches just the keys that its queries can see.
  Striped,   ///< A ring, for which the tokens are first dealt out to the devices in short stripes.
};

/// The spellings of `--attention`, in the order of the enumeration.
constexpr std::array<llvm::StringLiteral, 9> kAttentionForms{"standard",   "blockwise", "ring",
                                                             "all-gather", "ulysses",   "hybrid",
                                                             "split-kv",   "halo",      "striped"};

inline StringRef toString(AttentionForm form) { return kAttentionForms[static_cast<size_t>(form)]; }
std::optional<AttentionForm> parseAttentionForm(StringRef name);

/// An attention, its recomputed copies and its gradient have one number under this name, and run in
/// one form.
constexpr llvm::StringLiteral kOriginAttr = "mw.origin";

/// How many keys before a run of queries, and after it, the mask may show to them.
struct Reach {
  int64_t back = 0, ahead = 0;
};

struct AttentionChoice {
  AttentionForm form;
  int64_t block;
  /// How each factor is sharded. The same sharding of queries and keys makes a ring.
  FactorSplits splits;
  /// "length is on [sp] (rule length -> sp on input_ids)", if it is sharded.
  std::string lengthCause;
  /// If it is set, the keys within it are fetched from their devices, in place of a ring.
  std::optional<Reach> halo = {};
  /// The tokens of a stripe, or 0. The queries are then dealt out in stripes, and in a ring the
  /// keys too.
  int64_t stripe = 0;

  Splits &operator[](ScoreDim dim) { return splits[static_cast<size_t>(dim)]; }
  const Splits &operator[](ScoreDim dim) const { return splits[static_cast<size_t>(dim)]; }

  bool isRing() const {
    return !(*this)[ScoreDim::Key].empty() && (*this)[ScoreDim::Key] == (*this)[ScoreDim::Query];
  }
  /// The cause of a collective: "ring attention `does`, since ...".
  std::string because(const Twine &does) const {
    return (toString(form) + " attention " + does + ", since " + lengthCause).str();
  }
};

void setAttentionChoice(Operation *op, const AttentionChoice &choice, const Mesh &mesh);

/// These give nothing for any other op, and before the choice is made.
std::optional<AttentionChoice> getAttentionChoice(Operation *op, const Mesh &mesh);
std::optional<AttentionForm> getAttentionForm(Operation *op);

} // namespace mw
