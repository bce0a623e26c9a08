// The form in which an attention runs, and how that is kept on the op.
#pragma once

#include "ir/Ops.h"
#include "passes/propagate/Projection.h"

namespace mw {

enum class AttentionForm : uint8_t {
  Standard,  ///< All scores of a device's queries exist at once.
  Blockwise, ///< One kernel takes the keys a block at a time.
  Ring,      ///< Keys and values go round the devices that share the length.
  AllGather, ///< Each of those devices gathers all keys and values.
  Ulysses,   ///< They trade their parts of the length for parts of the heads.
  Hybrid,    ///< Ulysses within groups of them, and a ring across the groups.
  SplitKv,   ///< Keys and values stay; all queries visit each part, and the results are merged.
};

/// The spellings of `--attention`, in the order of the enumeration.
constexpr std::array<llvm::StringLiteral, 7> kAttentionForms{
    "standard", "blockwise", "ring", "all-gather", "ulysses", "hybrid", "split-kv"};

inline StringRef toString(AttentionForm form) { return kAttentionForms[static_cast<size_t>(form)]; }
std::optional<AttentionForm> parseAttentionForm(StringRef name);

struct AttentionChoice {
  AttentionForm form;
  int64_t block;
  /// The cuts of the op's factors. The same cuts on queries and keys make a ring.
  FactorSplits splits;
  /// "length is on [sp] (rule length -> sp on input_ids)", if it is cut.
  std::string lengthCause;

  Splits &operator[](ScoreDim dim) { return splits[static_cast<size_t>(dim)]; }
  const Splits &operator[](ScoreDim dim) const { return splits[static_cast<size_t>(dim)]; }
};

void setAttentionChoice(AttentionOp op, const AttentionChoice &choice, const Mesh &mesh);

/// These give nothing for any other op, and before the choice is made.
std::optional<AttentionChoice> getAttentionChoice(Operation *op, const Mesh &mesh);
std::optional<AttentionForm> getAttentionForm(Operation *op);

} // namespace mw
