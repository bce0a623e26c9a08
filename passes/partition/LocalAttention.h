// An attention as one device holds it, and the two ways to compute it on the keys at hand.
#pragma once

#include "passes/partition/DeviceBuilder.h"

namespace mw {

/// Each kernel of an attention carries the number of that attention in the function.
constexpr llvm::StringLiteral kAttentionNumberAttr = "mw.attention";

/// A row's output so far, its largest score and its sum of weights; see mw.attention_kernel.
using AttentionState = SmallVector<Value, 3>;

/// The keys that a device has at one moment, with everything that goes with them.
struct KeySet {
  Value key, value;
  /// The tiles of the op's extra operands.
  SmallVector<Value> extras;
  /// The global index along each score dimension.
  std::array<Value, 5> positions;
  /// Whether some keys may be padding, whose position is the whole length.
  bool padded = false;
};

/// Merges `keys` into `state`, which may be empty, with one fused kernel.
AttentionKernelOp attendBlockwise(DeviceBuilder &b, AttentionOp op, Value query, const KeySet &keys,
                                  ValueRange state, int64_t block, bool normalise);

/// The normalised result and its statistics, by way of a tensor of all scores.
AttentionState attendAtOnce(DeviceBuilder &b, AttentionOp op, Value query, const KeySet &keys);

/// `values` over `sums`, which lack their last dimension, or 0 where a sum is 0.
Value divideRows(DeviceBuilder &b, Value values, Value sums);

/// exp(score - max), which is 0 where both are -inf.
Value weightOf(DeviceBuilder &b, Value score, Value max);

} // namespace mw
