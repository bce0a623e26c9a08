#include "frontends/nn/KeyValueCache.h"

#include "ir/Role.h"
#include "ir/State.h"

namespace mw {

const KeyValueCache::SlotTable &KeyValueCache::tableOf(ModelBuilder &b, int64_t count) {
  std::string suffix = tables.empty() ? "" : "." + std::to_string(tables.size());
  SlotTable &table = tables[count];
  if (table.slots)
    return table;
  b.outsideLayers([&] {
    b.locate("cache");
    Shape tokens = shapeOf(b.tokens.positions).vec();
    table.slots = b.addInput({"cache_slots" + suffix, DType::I64, tokens, {}, {{-1, count}}},
                             {"cache_batch", ""});
    table.ages = b.convert(b.add(b.tokens.positions, 1), b.getI32Type());
    // It has no logical names, and takes the sharding of the keys.
    BlockArgument old = b.addState({"cache.ages" + suffix, DType::I32, {tokens[0], count}}, {});
    table.slotAges = UpdateOp::create(b, old.getType(), "bl,bl->bs", table.ages, table.slots, old);
    b.update(old, table.slotAges);
  });
  return table;
}

/// Gives all that the layer then holds, as [batch, slots, kv heads, head size]. In the state, each
/// head is contiguous.
///
/// `fresh` is constrained twice: to the projection's sharding, and to the cache's. So only tensors
/// of the new tokens are resharded, and never the cache.
Value KeyValueCache::store(ModelBuilder &b, StringRef name, Value fresh, int64_t count) {
  BlockArgument slots = tableOf(b, count).slots;
  ArrayRef<int64_t> shape = shapeOf(fresh);
  BlockArgument state = b.addState({name.str(), b.dtype, {shape[0], shape[2], count, shape[3]}},
                                   {"cache_batch", "kv_heads", "cache_length", "kv"});
  b.entry().setArgAttr(state.getArgNumber(), kStateAttr, b.getStringAttr(kCacheState));
  if (!b.entry().getArgAttr(slots.getArgNumber(), kSlotsAttr))
    declareSlots(slots, state, rankOf(state) - 2);

  fresh = b.constrain(fresh, {"batch", "length", "kv_heads", "kv"});
  fresh = b.constrain(fresh, {"cache_batch", "", "kv_heads", "kv"});
  Value old = b.sliceForLayer(state);
  Value next = UpdateOp::create(b, old.getType(), "blhd,bl->bhsd", fresh, slots, old);
  b.update(state, next);
  return b.transpose(next, {0, 2, 1, 3});
}

/// A chunk is stored before it attends, so its first token's window must outlast its last token.
int64_t KeyValueCache::slotsFor(int64_t reach) const {
  return roundUp(std::min(length, reach - 1 + longestChunk), slotMultiple);
}

Value KeyValueCache::attend(ModelBuilder &b, Value query, Value key, Value value,
                            std::optional<int64_t> window,
                            function_ref<void(AttentionOp)> addClauses) {
  int64_t reach = std::min(window.value_or(length), length), count = slotsFor(reach);
  Value keys = store(b, "cache.keys", key, count), values = store(b, "cache.values", value, count);
  return attendToStored(b, query, keys, values, reach, addClauses);
}

Value KeyValueCache::attendToLatent(ModelBuilder &b, Value query, Value key, int64_t valueSize,
                                    function_ref<void(AttentionOp)> addClauses) {
  Value keys = store(b, "cache.latents", key, slotsFor(length));
  return attendToStored(b, query, keys, b.sliceAlong(keys, rankOf(keys) - 1, 0, valueSize), length,
                        addClauses);
}

Value KeyValueCache::attendToStored(ModelBuilder &b, Value query, Value keys, Value values,
                                    int64_t reach, function_ref<void(AttentionOp)> addClauses) {
  int64_t count = slotsFor(reach);
  const std::vector<std::string> asProjected{"batch", "length", "heads", "heads", "kv"};
  const std::vector<std::string> asCached{"cache_batch", "cache_length", "kv_heads", "", "kv"};
  auto attention =
      AttentionOp::create(b, b.constrain(b.constrain(query, asProjected), asCached), keys, values);
  addClauses(attention);
  {
    OpBuilder::InsertionGuard guard(b);
    Block *mask = b.createBlock(&attention.getMask());
    attention.addExtra(tables[count].ages, "bq");
    attention.addExtra(tables[count].slotAges, "bk");
    Value own = mask->getArgument(0), other = mask->getArgument(1);
    Value sees = b.both(b.less(b.constantLike(other, 0), other), b.lessEqual(other, own));
    if (reach < length)
      sees = b.both(sees, b.less(b.sub(own, other), static_cast<double>(reach)));
    YieldOp::create(b, sees);
  }
  return b.constrain(b.constrain(attention.getResult(), asCached), asProjected);
}

} // namespace mw
