#include "frontends/huggingface/Cache.h"

#include "ir/Role.h"
#include "ir/State.h"

namespace mw {

Cache::Cache(ModelBuilder &builder, const Architecture &model, DType dtype, Value positions,
             int64_t count)
    : b(builder), model(model) {
  b.enter("cache");
  Shape tokens = shapeOf(positions).vec();
  slots =
      b.addInput({kCacheSlots.str(), DType::I64, tokens, {}, {{-1, count}}}, {"cache_batch", ""});
  ages = b.convert(b.add(positions, 1), b.getI32Type());
  // It has no logical names, and takes the sharding of the keys.
  Value old = addState({"cache.ages", DType::I32, {tokens[0], count}}, {});
  slotAges = UpdateOp::create(b, old.getType(), "bl,bl->bs", ages, slots, old);

  for (StringRef name : {kCachedKeys, kCachedValues}) {
    addState({name.str(), dtype, {model.layers, tokens[0], model.kvHeads, count, model.headSize}},
             {"", "cache_batch", "kv_heads", "cache_length", "kv"});
    b.entry().setArgAttr(state.back().getArgNumber(), kStateAttr, b.getStringAttr(kCacheState));
  }
  declareSlots(cast<BlockArgument>(slots), state.back(), kSlotDim);
}

Value Cache::addState(const TensorSpec &spec, ArrayRef<std::string> axes) {
  return state.emplace_back(cast<BlockArgument>(b.addInput(spec, axes)));
}

/// Each tensor is constrained twice: to the projections' sharding, and to the cache's. So only
/// tensors of the new tokens are resharded, and never the cache.
Value Cache::attend(Value query, Value key, Value value, Value window) {
  const std::vector<std::string> asProjected{"batch", "length", "heads", "heads", "kv"};
  const std::vector<std::string> asCached{"cache_batch", "cache_length", "kv_heads", "", "kv"};
  auto store = [&](Value fresh, Value all) {
    fresh = b.constrain(fresh, {"batch", "length", "kv_heads", "kv"});
    fresh = b.constrain(fresh, {"cache_batch", "", "kv_heads", "kv"});
    Value old = b.sliceForLayer(all);
    updated.push_back(UpdateOp::create(b, old.getType(), "blhd,bl->bhsd", fresh, slots, old));
    return b.transpose(updated.back(), {0, 2, 1, 3});
  };
  Value keys = store(key, state[1]), values = store(value, state[2]);
  auto attention =
      AttentionOp::create(b, b.constrain(b.constrain(query, asProjected), asCached), keys, values);
  if (model.scoreScale)
    attention.setScaleAttr(b.getF64FloatAttr(*model.scoreScale));
  {
    OpBuilder::InsertionGuard guard(b);
    Block *mask = b.createBlock(&attention.getMask());
    attention.addExtra(ages, "bq");
    attention.addExtra(slotAges, "bk");
    Value own = mask->getArgument(0), other = mask->getArgument(1);
    Value sees = b.both(b.less(b.constantLike(other, 0), other), b.lessEqual(other, own));
    if (window) {
      attention.addExtra(window, "");
      sees =
          b.both(sees, b.less(b.convert(b.sub(own, other), b.getI64Type()), mask->getArgument(2)));
    }
    YieldOp::create(b, sees);
  }
  return b.constrain(b.constrain(attention.getResult(), asCached), asProjected);
}

void Cache::addResults() {
  auto layers = cast<ScanOp>(updated.front().getParentBlock()->getParentOp());
  SmallVector<Value> results{slotAges};
  llvm::append_range(results, layers.withStacked(updated).getStacks());
  for (auto [old, next] : llvm::zip(state, results))
    b.addUpdate(old, next);
}

} // namespace mw
