// Chooses the sizes of a shrunk model.
#include "frontends/huggingface/Shrink.h"

namespace mw {

// They all differ, so that a mix-up of two dimensions shows.
constexpr int64_t kLayers = 2, kHeadSize = 16, kWidth = 48, kMlpWidth = 80, kVocabulary = 200;
constexpr int64_t kLength = 96, kTokensInShard = 8;

/// The smallest size from `least` on that fills `shards` parts and leaves the same remainder.
static int64_t congruent(int64_t size, int64_t least, int64_t shards) {
  least = std::max(least, shards);
  return size <= least ? size : least + (size - least) % shards;
}

/// Spread from the fastest to the slowest, so that each band of a scaled rope is among them.
static std::vector<double> sampleFrequencies(const std::vector<double> &all, size_t count) {
  std::vector<double> kept(count);
  for (size_t pair = 0; pair < count; ++pair)
    kept[pair] = all[pair * (all.size() - 1) / std::max<size_t>(count - 1, 1)];
  return kept;
}

/// The first layer's, and then another kind's if there is one.
static std::vector<std::optional<int64_t>> sampleWindows(const Architecture &model) {
  std::vector<std::optional<int64_t>> kept(std::min(model.layers, kLayers), model.windows.front());
  for (std::optional<int64_t> window : model.windows)
    if (window != kept.front())
      kept.back() = window;
  return kept;
}

void shrink(Architecture &model, Shape &shape, Shrinking &shrinking) {
  auto shards = [&](const char *axis) { return std::max<int64_t>(shrinking.shards[axis], 1); };
  auto set = [&](const char *name, int64_t &size, int64_t shrunk) {
    shrinking.sizes.push_back({name, std::exchange(size, shrunk), shrunk});
  };
  shrinking.sizes.clear();
  model.windows = sampleWindows(model);
  set("layers", model.layers, std::ssize(model.windows));
  set("heads", model.heads, model.heads);
  set("kv_heads", model.kvHeads, model.kvHeads);
  set("head_size", model.headSize, std::min(model.headSize, kHeadSize));
  set("width", model.width, congruent(model.width, kWidth, shards("embed")));
  set("mlp_width", model.mlpWidth, congruent(model.mlpWidth, kMlpWidth, shards("mlp")));
  set("vocabulary", model.vocabulary, congruent(model.vocabulary, kVocabulary, shards("vocab")));
  if (model.rope)
    model.rope->frequencies = sampleFrequencies(model.rope->frequencies, model.headSize / 2);
  if (model.paddingToken)
    model.paddingToken = *model.paddingToken % model.vocabulary;

  int64_t parts = shards("length"), end = std::max(shape[1], model.maxLength);
  int64_t ragged = roundUp(std::max(kLength, kTokensInShard * parts), 2 * parts) - 1;
  set("batch", shape[0], congruent(shape[0], 1, shards("batch")));
  set("length", shape[1], std::min(shape[1], ragged));
  model.firstPosition = end - shape[1];
  shrinking.sizes.push_back({"last_position", end - 1, end - 1});

  // Longer than a shard on any mesh, and still well short of the length.
  int64_t reach = std::max<int64_t>(3 * shape[1] / 5, 1);
  if (std::optional<int64_t> window = std::ranges::max(model.windows))
    shrinking.sizes.push_back({"window", *window, std::min(*window, reach)});
  for (std::optional<int64_t> &window : model.windows)
    if (window)
      window = std::min(*window, reach);
}

} // namespace mw
