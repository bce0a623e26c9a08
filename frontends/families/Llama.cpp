// Llama 1 to 3, and SmolLM2.
#include "frontends/families/Llama.h"

#include "frontends/families/Families.h"

namespace mw {

LlamaBlocks::LlamaBlocks(const Config &config, const LlamaDefaults &defaults) {
  model.layers.name = "model.layers";
  model.layers.order.resize(readModestSize(config, "num_hidden_layers", defaults.layers));
  model.sizes = readSizes(config, defaults.sizes);
  model.embedding.tokens = "model.embed_tokens";
  std::optional<int64_t> padding = config.integer("pad_token_id");
  if (!padding && !config.isNull("pad_token_id"))
    padding = defaults.paddingToken;
  if (padding)
    model.embedding.paddingToken = *padding < 0 ? *padding + model.sizes.vocabulary : *padding;
  model.finalNorm = {"model.norm", config.number("rms_norm_eps").value_or(defaults.epsilon)};
  model.head.isTied = config.flag("tie_word_embeddings").value_or(defaults.isTied);

  attention = {.name = "self_attn",
               .query = {"q_proj", "e", "hgd"},
               .key = {"k_proj", "e", "kd"},
               .value = {"v_proj", "e", "kd"},
               .output = {"o_proj", "hgd", "e"}};
  mlp = {.name = "mlp",
         .activation = readActivation(config, defaults.activationKey, defaults.activation),
         .gate = LinearLayer{"gate_proj", "e", "m"},
         .up = {"up_proj", "e", "m"},
         .down = {"down_proj", "m", "e"}};
}

void LlamaBlocks::readAttentionBias(const Config &config) {
  for (LinearLayer *linear :
       {&attention.query, &attention.key, &attention.value, &attention.output})
    linear->hasBias = config.flag("attention_bias").value_or(false);
}

LanguageModel LlamaBlocks::withPreNorms(const ModelBlock &feedForward, double branchScale) const {
  LanguageModel whole = model;
  for (size_t kind : {kFullLayer, kSlidingLayer}) {
    SelfAttention own = attention;
    own.slides = kind == kSlidingLayer;
    whole.layers.kinds.emplace_back(DecoderLayer{{norm("input_layernorm"), own},
                                                 {norm("post_attention_layernorm"), feedForward},
                                                 /*isParallel=*/false,
                                                 branchScale});
  }
  return whole;
}

LanguageModel readLlama(const Config &config) {
  LlamaBlocks llama(
      config,
      {.sizes = {
           .vocabulary = 32000, .width = 4096, .mlpWidth = 11008, .heads = 32, .maxLength = 2048}});
  llama.attention.rope = readRope(config, llama.model);
  llama.readAttentionBias(config);
  for (LinearLayer *linear : {&*llama.mlp.gate, &llama.mlp.up, &llama.mlp.down})
    linear->hasBias = config.flag("mlp_bias").value_or(false);
  return llama.withPreNorms();
}

} // namespace mw
