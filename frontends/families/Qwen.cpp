// Qwen2, which has biases on q, k and v, and Qwen3, which has norms on q and k.
#include "frontends/families/Families.h"
#include "frontends/families/Llama.h"

namespace mw {

/// In both, the layers from `max_window_layers` on may slide.
static LlamaBlocks readQwenBlocks(const Config &config, int64_t defaultHeadSize) {
  LlamaBlocks qwen(config, {.sizes = {.vocabulary = 151936,
                                      .width = 4096,
                                      .mlpWidth = 22016,
                                      .heads = 32,
                                      .kvHeads = 32,
                                      .headSize = defaultHeadSize,
                                      .maxLength = 32768}});
  LanguageModel &model = qwen.model;
  qwen.attention.rope = readRope(config, model);
  if (config.flag("use_sliding_window").value_or(false))
    model.sizes.window = readWindow(config, 4096);
  int64_t first = config.count("max_window_layers").value_or(28);
  readLayerTypes(config, model, [&](int64_t layer) { return layer >= first; });
  return qwen;
}

LanguageModel readQwen2(const Config &config) {
  LlamaBlocks qwen = readQwenBlocks(config, /*defaultHeadSize=*/0);
  for (LinearLayer *linear : {&qwen.attention.query, &qwen.attention.key, &qwen.attention.value})
    linear->hasBias = true;
  return qwen.withPreNorms();
}

LanguageModel readQwen3(const Config &config) {
  LlamaBlocks qwen = readQwenBlocks(config, /*defaultHeadSize=*/128);
  qwen.readAttentionBias(config);
  qwen.attention.queryNorm = qwen.norm("q_norm", "d");
  qwen.attention.keyNorm = qwen.norm("k_norm", "d");
  return qwen.withPreNorms();
}

} // namespace mw
