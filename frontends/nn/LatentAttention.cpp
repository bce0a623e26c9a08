#include "frontends/nn/LatentAttention.h"

#include "frontends/nn/KeyValueCache.h"
#include "frontends/nn/Matrix.h"
#include "frontends/nn/SelfAttention.h"

namespace mw {

/// The first `count` indices along `dim`, and the rest.
static std::array<Value, 2> splitAt(TensorBuilder &b, Value tensor, size_t dim, int64_t count) {
  return {b.sliceAlong(tensor, dim, 0, count),
          b.sliceAlong(tensor, dim, count, shapeOf(tensor)[dim] - count)};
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
  Matrix expansion(b, {.name = expand + ".weight", .input = "u", .output = "hy"});
  auto addScale = [&](AttentionOp attention) { attention.setScaleAttr(b.getF64FloatAttr(scale)); };

  if (KeyValueCache *cache = b.tokens.cache) {
    // All heads are then one group, whose key is the latent.
    Matrix toKeys = expansion.part('y', 0, plainSize, "hn"),
           toValues = expansion.part('y', plainSize, b.sizes.valueSize, "hz");
    Value absorbed = b.join({toKeys.multiply(plainQueries, "blhgn", "blhgu"), rotatedQueries}, 4);
    Value entries = b.join({latent, rotatedKeys}, 2);
    Shape oneHead = shapeOf(entries).vec();
    oneHead.insert(oneHead.begin() + 2, 1);
    Value mixed = cache->attendToLatent(b, b.swapDims(absorbed, 2, 3), b.reshape(entries, oneHead),
                                        b.sizes.latentRank, addScale);
    return output(b, toValues.multiply(mixed, "blghu", "blhgz"));
  }

  auto [plainKeys, values] = splitAt(b, expansion.multiply(latent, "blu", "blhy"), 3, plainSize);
  Shape forEachHead = shapeOf(plainKeys).vec();
  forEachHead.back() = b.sizes.ropeSize;
  Value keys = b.join({plainKeys, b.expand(rotatedKeys, forEachHead, 2)}, 3);
  AttentionOp attention =
      attendCausally(b, b.join({plainQueries, rotatedQueries}, 4), keys, values, std::nullopt);
  addScale(attention);
  return output(b, attention.getResult());
}

} // namespace mw
