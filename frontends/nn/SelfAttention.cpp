#include "frontends/nn/SelfAttention.h"

#include "frontends/nn/KeyValueCache.h"

namespace mw {

AttentionOp attendCausally(ModelBuilder &b, Value query, Value key, Value value,
                           std::optional<int64_t> window) {
  auto attention = AttentionOp::create(b, query, key, value);
  attention.setCausal(true);
  // A window of the whole length hides nothing.
  if (window && *window < shapeOf(key)[1])
    attention.setWindow(window);
  if (b.tokens.mask)
    attention.getPaddingMutable().assign(b.tokens.mask);
  if (b.tokens.documents)
    attention.getDocumentsMutable().assign(b.tokens.documents);
  b.dropout.applyToWeights(b, attention);
  return attention;
}

Value SelfAttention::operator()(ModelBuilder &b, Value x) const {
  ModelBuilder::Scope scope = b.enter(name);
  Value queries = query(b, x), keys = key(b, x), values = value(b, x);
  queries = queryNorm ? (*queryNorm)(b, queries) : queries;
  keys = keyNorm ? (*keyNorm)(b, keys) : keys;

  b.locateHere();
  if (rope) {
    queries = (*rope)(b, queries);
    keys = (*rope)(b, keys);
  }
  if (scalesByDepth) {
    Value depth = b.convert(b.add(b.layerNumber(), 1), b.wideType());
    depth = b.spread(depth, shapeOf(queries));
    queries = b.narrow(b.div(b.widen(queries), depth));
  }

  auto addClauses = [&](AttentionOp attention) {
    if (scale)
      attention.setScaleAttr(b.getF64FloatAttr(*scale));
    if (softCap)
      attention.setSoftcapAttr(b.getF64FloatAttr(*softCap));
    if (hasSinks)
      attention.setSinks(b.weight("sinks", {"hg"}));
  };
  std::optional<int64_t> window = slides ? b.sizes.window : std::nullopt;
  Value heads;
  if (KeyValueCache *cache = b.tokens.cache) {
    heads = cache->attend(b, queries, keys, values, window, addClauses);
  } else {
    AttentionOp attention = attendCausally(b, queries, keys, values, window);
    addClauses(attention);
    heads = attention.getResult();
  }
  if (gate) {
    Value openings = b.apply<LogisticOp>(b.widen((*gate)(b, x)));
    heads = b.narrow(b.mul(b.widen(heads), openings));
  }
  return output(b, heads);
}

} // namespace mw
