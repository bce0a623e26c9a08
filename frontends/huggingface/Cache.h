// The keys and values of earlier tokens, as state of a prefill or a decoding program.
//
// The cache is a set of slots, each of which records the position of its token. The caller
// chooses the slot of each new token. So the same program serves rows of any lengths, a window that
// reuses its slots, and tokens that are distributed evenly over devices.
#pragma once

#include "frontends/huggingface/Architecture.h"
#include "frontends/huggingface/ModelBuilder.h"

namespace mw {

/// [batch, length] of i64: the slot of each token, or -1 for padding.
constexpr llvm::StringLiteral kCacheSlots = "cache_slots";
/// [layers, batch, kv heads, slots, head size], so that each head is contiguous.
constexpr llvm::StringLiteral kCachedKeys = "cache.keys", kCachedValues = "cache.values";
constexpr size_t kSlotDim = 3;

class Cache {
public:
  /// `positions` is [batch, length], with -1 at padding. All state starts as zeros.
  Cache(ModelBuilder &builder, const Architecture &model, DType dtype, Value positions,
        int64_t slots);

  /// Within the loop over the layers: stores `key` and `value`, and attends to all that the layer
  /// has stored. `window`, a scalar, may be null.
  Value attend(Value query, Value key, Value value, Value window);

  /// After that loop.
  void addResults();

private:
  Value addState(const TensorSpec &spec, ArrayRef<std::string> axes);

  ModelBuilder &b;
  const Architecture &model;
  Value slots;
  /// One more than the position of each new token and of each slot's, so that 0 is none.
  Value ages, slotAges;
  /// The state arguments (ages, keys and values), and one layer's updated keys and values.
  SmallVector<BlockArgument, 3> state;
  SmallVector<Value, 2> updated;
};

} // namespace mw
