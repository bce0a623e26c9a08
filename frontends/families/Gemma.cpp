// Gemma 2 and 3: sliding and global layers, with a norm before and after each branch. Gemma 2 caps
// its scores. Gemma 3 has norms on q and k in place of that, and a rope for each kind of layer.
#include "frontends/families/Families.h"
#include "frontends/families/Llama.h"

#include <cmath>

namespace mw {

/// By default, every `period`th layer is global.
static LlamaBlocks readGemmaBlocks(const Config &config, int64_t vocabulary, int64_t maxLength,
                                   int64_t period) {
  LlamaBlocks gemma(config, {.layers = 26,
                             .sizes = {.vocabulary = vocabulary,
                                       .width = 2304,
                                       .mlpWidth = 9216,
                                       .heads = 8,
                                       .kvHeads = 4,
                                       .headSize = 256,
                                       .maxLength = maxLength},
                             .activationKey = "hidden_activation",
                             .activation = "gelu_pytorch_tanh",
                             .isTied = true,
                             .paddingToken = 0});
  LanguageModel &model = gemma.model;
  model.embedding.isScaled = true;
  model.finalNorm.isZeroCentered = true;
  model.sizes.window = readWindow(config, 4096);
  if (!model.sizes.window && !config.has("layer_types"))
    config.refuse("sliding_window", "is null, but the model has sliding layers");
  readLayerTypes(config, model, [&](int64_t layer) { return (layer + 1) % period != 0; });
  gemma.readAttentionBias(config);
  gemma.attention.scale = 1 / std::sqrt(config.positive("query_pre_attn_scalar").value_or(256));
  return gemma;
}

static LanguageModel assembleGemma(const LlamaBlocks &gemma,
                                   const std::shared_ptr<const Rope> &globalRope,
                                   const std::shared_ptr<const Rope> &slidingRope) {
  LanguageModel model = gemma.model;
  for (size_t kind : {kFullLayer, kSlidingLayer}) {
    SelfAttention attention = gemma.attention;
    attention.slides = kind == kSlidingLayer;
    attention.rope = attention.slides ? slidingRope : globalRope;
    model.layers.kinds.emplace_back(DecoderLayer{
        {gemma.norm("input_layernorm"), attention, gemma.norm("post_attention_layernorm")},
        {gemma.norm("pre_feedforward_layernorm"), gemma.mlp,
         gemma.norm("post_feedforward_layernorm")}});
  }
  return model;
}

LanguageModel readGemma2(const Config &config) {
  LlamaBlocks gemma = readGemmaBlocks(config, 256000, 8192, /*period=*/2);
  gemma.attention.softCap = readSoftCap(config, "attn_logit_softcapping", 50);
  gemma.model.head.softCap = readSoftCap(config, "final_logit_softcapping", 30);
  std::shared_ptr<const Rope> rope = readRope(config, gemma.model);
  return assembleGemma(gemma, rope, rope);
}

LanguageModel readGemma3(const Config &config) {
  if (config.has("attn_logit_softcapping"))
    config.refuse("attn_logit_softcapping",
                  "is set, but Gemma 3 does not cap its scores; make it null");
  LlamaBlocks gemma =
      readGemmaBlocks(config, 262208, 131072, config.size("sliding_window_pattern").value_or(6));
  gemma.attention.queryNorm = gemma.norm("q_norm", "d");
  gemma.attention.keyNorm = gemma.norm("k_norm", "d");
  gemma.model.head.softCap = readSoftCap(config, "final_logit_softcapping", std::nullopt);
  auto globalRope = readRope(config, gemma.model, {.theta = 1e6, .layerType = "full_attention"});
  auto slidingRope = readRope(
      config, gemma.model, {.thetaKey = "rope_local_base_freq", .layerType = "sliding_attention"});
  return assembleGemma(gemma, globalRope, slidingRope);
}

} // namespace mw
