#include "frontends/huggingface/Settings.h"

#include "llvm/Support/FormatVariadic.h"

namespace mw {

int64_t readModestSize(const Config &config, const std::string &key, int64_t fallback) {
  constexpr int64_t kLargest = 1 << 20;
  int64_t size = config.size(key).value_or(fallback);
  if (size > kLargest)
    config.refuse(key, llvm::formatv("is {0}, but at most {1} is supported", size, kLargest));
  return size;
}

int64_t divideEvenly(const Config &config, int64_t whole, StringRef wholeKey, int64_t parts,
                     const std::string &key) {
  if (whole % parts != 0)
    config.refuse(
        key, llvm::formatv("is {0}, which does not divide '{1}', {2}", parts, wholeKey, whole));
  return whole / parts;
}

ModelSizes readSizes(const Config &config, const ModelSizes &defaults) {
  ModelSizes sizes{
      .vocabulary = config.size("vocab_size").value_or(defaults.vocabulary),
      .width = readModestSize(config, "hidden_size", defaults.width),
      .mlpWidth = config.size("intermediate_size").value_or(defaults.mlpWidth),
      .heads = readModestSize(config, "num_attention_heads", defaults.heads),
      .kvHeads = config.size("num_key_value_heads").value_or(defaults.kvHeads),
      .headSize = readModestSize(config, "head_dim", defaults.headSize),
      .maxLength = config.size("max_position_embeddings").value_or(defaults.maxLength),
  };
  if (sizes.kvHeads == 0 || config.isNull("num_key_value_heads"))
    sizes.kvHeads = sizes.heads;
  divideEvenly(config, sizes.heads, "num_attention_heads", sizes.kvHeads, "num_key_value_heads");
  if (sizes.headSize == 0)
    sizes.headSize =
        divideEvenly(config, sizes.width, "hidden_size", sizes.heads, "num_attention_heads");
  return sizes;
}

void readExpertCounts(const Config &config, ModelSizes &sizes, ArrayRef<const char *> keys,
                      int64_t experts, int64_t chosen) {
  const auto *given = llvm::find_if(keys, [&](const char *key) { return config.has(key); });
  const char *key = given == keys.end() ? keys.front() : *given;
  sizes.experts = readModestSize(config, key, experts);
  for (const char *other : keys)
    if (config.size(other).value_or(sizes.experts) != sizes.experts)
      config.refuse(other, llvm::formatv("disagrees with '{0}', which is {1}", key, sizes.experts));
  sizes.chosenExperts = config.size("num_experts_per_tok").value_or(chosen);
  if (sizes.chosenExperts > sizes.experts)
    config.refuse("num_experts_per_tok",
                  llvm::formatv("is {0}, but there are only {1} experts ('{2}')",
                                sizes.chosenExperts, sizes.experts, key));
}

std::vector<bool> readDenseLayers(const Config &config, int64_t layers) {
  int64_t step = config.size("decoder_sparse_step").value_or(1);
  std::vector<bool> isDense(layers);
  for (int64_t layer = 0; layer < layers; ++layer)
    isDense[layer] = (layer + 1) % step != 0;
  for (int64_t layer : config.integers("mlp_only_layers"))
    if (layer >= 0 && layer < layers)
      isDense[layer] = true;
  return isDense;
}

void readRouterLoss(const Config &config, LanguageModel &model) {
  if (config.flag("output_router_logits").value_or(false))
    model.routerLoss = config.number("router_aux_loss_coef").value_or(0.001);
}

Activation readActivation(const Config &config, const std::string &key, const char *fallback) {
  return choose(activationsByName(), config.text(key).value_or(fallback), config, key);
}

std::optional<int64_t> readWindow(const Config &config, std::optional<int64_t> fallback) {
  const char *key = "sliding_window";
  return config.has(key) || config.isNull(key) ? config.size(key) : fallback;
}

std::optional<double> readSoftCap(const Config &config, const std::string &key,
                                  std::optional<double> fallback) {
  return config.has(key) || config.isNull(key) ? config.positive(key) : fallback;
}

void readLayerKinds(const Config &config, LanguageModel &model,
                    const std::map<std::string, size_t> &kinds,
                    function_ref<size_t(int64_t layer)> byDefault) {
  std::vector<size_t> &order = model.layers.order;
  std::optional<std::vector<std::string>> types = config.texts("layer_types");
  if (types && types->size() != order.size())
    config.refuse("layer_types", llvm::formatv("lists {0} layers, but the model has {1}",
                                               types->size(), order.size()));
  for (int64_t layer = 0; layer < std::ssize(order); ++layer)
    order[layer] = types ? choose(kinds, (*types)[layer], config, "layer_types") : byDefault(layer);
}

void readLayerTypes(const Config &config, LanguageModel &model,
                    function_ref<bool(int64_t layer)> slidesByDefault) {
  readLayerKinds(config, model,
                 {{"full_attention", kFullLayer}, {"sliding_attention", kSlidingLayer}},
                 [&](int64_t layer) {
                   return model.sizes.window && slidesByDefault(layer) ? kSlidingLayer : kFullLayer;
                 });
  if (!llvm::is_contained(model.layers.order, kSlidingLayer))
    model.sizes.window.reset();
  else if (!model.sizes.window)
    config.refuse("layer_types", "has sliding layers, but the window is null or switched off");
}

} // namespace mw
