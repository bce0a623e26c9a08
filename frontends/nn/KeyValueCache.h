// The keys and values of earlier tokens, as state of a prefill or a decoding program.
//
// A layer's cache is a set of slots, each of which records the position of its token. The caller
// chooses the slot of each new token. So the same program serves rows of any lengths, a window that
// reuses its slots, and tokens that are distributed evenly over devices.
#pragma once

#include "frontends/nn/ModelBuilder.h"

namespace mw {

class KeyValueCache {
public:
  /// Rows have up to `length` tokens, and come in chunks of up to `longestChunk`. A layer's number
  /// of slots is a multiple of `slotMultiple`.
  KeyValueCache(int64_t length, int64_t longestChunk, int64_t slotMultiple)
      : length(length), longestChunk(longestChunk), slotMultiple(slotMultiple) {}

  /// Stores the current layer's `key` and `value`, and attends to all that the layer has stored
  /// within `window`. `addClauses` completes the op.
  Value attend(ModelBuilder &b, Value query, Value key, Value value, std::optional<int64_t> window,
               function_ref<void(AttentionOp)> addClauses);
  /// The same where each value is the first `valueSize` elements of its key, which alone is stored.
  Value attendToLatent(ModelBuilder &b, Value query, Value key, int64_t valueSize,
                       function_ref<void(AttentionOp)> addClauses);

private:
  /// What the layers with the same number of slots have in common.
  struct SlotTable {
    /// [batch, length]: the slot of each new token, or -1 for padding.
    BlockArgument slots;
    /// One more than the position of each new token and of each slot's, so that 0 is none.
    Value ages, slotAges;
  };

  int64_t slotsFor(int64_t reach) const;
  Value attendToStored(ModelBuilder &b, Value query, Value keys, Value values, int64_t reach,
                       function_ref<void(AttentionOp)> addClauses);
  const SlotTable &tableOf(ModelBuilder &b, int64_t count);
  Value store(ModelBuilder &b, StringRef name, Value fresh, int64_t count);

  int64_t length, longestChunk, slotMultiple;
  /// By the number of slots.
  std::map<int64_t, SlotTable> tables;
};

} // namespace mw
