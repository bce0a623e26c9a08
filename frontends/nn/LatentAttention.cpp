#include "frontends/nn/LatentAttention.h"

#include "frontends/nn/KeyValueCache.h"
#include "frontends/nn/SelfAttention.h"

namespace mw {

/// The first `count` indices along `dim`, and the rest.
static std::array<Value, 2> splitAt(TensorBuilder &b, Value tensor, size_t dim, int64_t count) {
  Shape shape = shapeOf(tensor).vec(), offsets(shape.size());
  int64_t size = std::exchange(shape[dim], count);
  Value front = b.slice(tensor, offsets, shape);
  offsets[dim] = count;
  shape[dim] = size - count;
  return {front, b.slice(tensor, offsets, shape)};
}

Value LatentAttention::operator()(ModelBuilder &b, Value x) const {
  ModelBuilder::Scope scope = b.enter(name);
  int64_t plainSize = b.sizes.headSize - b.sizes.ropeSize;
  Value queries = x;
  for (const ModelBlock &block : query)
    queries = block(b, queries);
  auto [plainQueries, rotatedQueries] = splitAt(b, queries, 4, plainSize);
  auto [latent, rotatedKeys] = splitAt(b, compress(b, x), 2, b.sizes.latentRank);
  latent = latentNorm(b, latent);
  b.locateHere();
  rotatedQueries = (*rope)(b, rotatedQueries);
  rotatedKeys = (*rope)(b, rotatedKeys);
  Value expansion = b.weight(expand + ".weight", {"hy", "u"});
  auto addScale = [&](AttentionOp attention) { attention.setScaleAttr(b.getF64FloatAttr(scale)); };

  if (KeyValueCache *cache = b.tokens.cache) {
    // All heads are then one group, whose key is the latent.
    auto [toKeys, toValues] = splitAt(b, expansion, 1, plainSize);
    Value absorbed =
        b.join({b.einsum("blhgn,hnu->blhgu", plainQueries, toKeys), rotatedQueries}, 4);
    Value entries = b.join({latent, rotatedKeys}, 2);
    Shape oneHead = shapeOf(entries).vec();
    oneHead.insert(oneHead.begin() + 2, 1);
    Value mixed = cache->attendToLatent(b, b.swapDims(absorbed, 2, 3), b.reshape(entries, oneHead),
                                        b.sizes.latentRank, addScale);
    return output(b, b.einsum("blghu,hzu->blhgz", mixed, toValues));
  }

  auto [plainKeys, values] = splitAt(b, b.einsum("blu,hyu->blhy", latent, expansion), 3, plainSize);
  Shape forEachHead = shapeOf(plainKeys).vec();
  forEachHead.back() = b.sizes.ropeSize;
  Value keys = b.join({plainKeys, b.expand(rotatedKeys, forEachHead, 2)}, 3);
  AttentionOp attention =
      attendCausally(b, b.join({plainQueries, rotatedQueries}, 4), keys, values, std::nullopt);
  addScale(attention);
  return output(b, attention.getResult());
}

} // namespace mw
