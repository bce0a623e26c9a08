// Chooses the sizes of a shrunk model.
#include "frontends/huggingface/Shrink.h"

namespace mw {

// They all differ, so that a mix-up of two dimensions shows.
constexpr int64_t kTripCount = 2, kHeadSize = 16, kWidth = 48, kMlpWidth = 80, kVocabulary = 200;
constexpr int64_t kRopeSize = 6, kValueSize = 12, kQueryRank = 28, kLatentRank = 20,
                  kExpertWidth = 24, kRecurrentKeySize = 10;
constexpr int64_t kLength = 96, kTokensInShard = 8;

/// The smallest size from `least` on that fills `shards` parts and leaves the same remainder.
static int64_t congruent(int64_t size, int64_t least, int64_t shards) {
  least = std::max(least, shards);
  return size <= least ? size : least + (size - least) % shards;
}

int64_t shrink(LanguageModel &model, Shape &shape, Shrinking &shrinking) {
  auto shards = [&](const char *axis) { return std::max<int64_t>(shrinking.shards[axis], 1); };
  auto set = [&](const char *name, int64_t &size, int64_t shrunk) {
    shrinking.sizes.push_back({name, std::exchange(size, shrunk), shrunk});
  };
  shrinking.sizes.clear();
  int64_t layers = std::ssize(model.layers.order);
  model.layers.shorten(kTripCount);
  set("layers", layers, std::ssize(model.layers.order));

  ModelSizes &sizes = model.sizes;
  sizes.isShrunk = true;
  set("heads", sizes.heads, sizes.heads);
  set("kv_heads", sizes.kvHeads, sizes.kvHeads);
  set("head_size", sizes.headSize, std::min(sizes.headSize, kHeadSize));
  if (sizes.latentRank > 0) {
    set("rope_size", sizes.ropeSize, std::min(sizes.ropeSize, kRopeSize));
    set("value_size", sizes.valueSize, std::min(sizes.valueSize, kValueSize));
    set("query_rank", sizes.queryRank, std::min(sizes.queryRank, kQueryRank));
    set("latent_rank", sizes.latentRank, std::min(sizes.latentRank, kLatentRank));
  }
  if (sizes.recurrentHeads > 0) {
    set("recurrent_key_size", sizes.recurrentKeySize,
        std::min(sizes.recurrentKeySize, kRecurrentKeySize));
    set("recurrent_value_size", sizes.recurrentValueSize,
        std::min(sizes.recurrentValueSize, kValueSize));
  }
  if (sizes.experts > 0) {
    set("experts", sizes.experts, sizes.experts);
    set("expert_width", sizes.expertWidth,
        congruent(sizes.expertWidth, kExpertWidth, shards("mlp")));
    sizes.sharedWidth = congruent(sizes.sharedWidth, kMlpWidth / 2, shards("mlp"));
  }
  set("width", sizes.width, congruent(sizes.width, kWidth, shards("embed")));
  set("mlp_width", sizes.mlpWidth, congruent(sizes.mlpWidth, kMlpWidth, shards("mlp")));
  set("vocabulary", sizes.vocabulary, congruent(sizes.vocabulary, kVocabulary, shards("vocab")));
  // A random embedding is far smaller than the layers' outputs, so each layer would replace the
  // residual stream rather than add to it, and magnify the rounding of those before it.
  model.embedding.isScaled |= model.embedding.gain == 1;
  if (std::optional<int64_t> &token = model.embedding.paddingToken)
    *token %= sizes.vocabulary;

  int64_t parts = shards("length"), end = std::max(shape[1], sizes.maxLength);
  int64_t ragged = roundUp(std::max(kLength, kTokensInShard * parts), 2 * parts) - 1;
  set("batch", shape[0], congruent(shape[0], 1, shards("batch")));
  set("length", shape[1], std::min(shape[1], ragged));
  shrinking.sizes.push_back({"last_position", end - 1, end - 1});

  // Longer than a shard on any mesh, and still well short of the length.
  if (sizes.window)
    set("window", *sizes.window, std::min(*sizes.window, std::max<int64_t>(3 * shape[1] / 5, 1)));
  return end - shape[1];
}

} // namespace mw
