// GPT-NeoX and Pythia: parallel branches, q, k and v fused by head, and rope on a part of each
// head.
#include "frontends/families/Families.h"
#include "frontends/huggingface/RopeSettings.h"
#include "frontends/huggingface/Settings.h"
#include "frontends/nn/DecoderLayer.h"
#include "frontends/nn/Mlp.h"
#include "frontends/nn/SelfAttention.h"

namespace mw {

LanguageModel readGptNeoX(const Config &config) {
  LanguageModel model;
  ModelSizes &sizes = model.sizes;
  sizes.vocabulary = config.size("vocab_size").value_or(50432);
  sizes.width = readModestSize(config, "hidden_size", 6144);
  sizes.mlpWidth = config.size("intermediate_size").value_or(24576);
  sizes.maxLength = config.size("max_position_embeddings").value_or(2048);
  sizes.heads = sizes.kvHeads = readModestSize(config, "num_attention_heads", 64);
  sizes.headSize =
      divideEvenly(config, sizes.width, "hidden_size", sizes.heads, "num_attention_heads");
  if (config.size("head_dim").value_or(sizes.headSize) != sizes.headSize)
    config.refuse("head_dim", "must be 'hidden_size' over 'num_attention_heads' in this family");

  bool hasBias = config.flag("attention_bias").value_or(true);
  LinearLayer fused{"query_key_value", "e", "htd", hasBias};
  SelfAttention attention{.name = "attention",
                          .query = fused.indexed(0, "hgd"),
                          .key = fused.indexed(1, "hd"),
                          .value = fused.indexed(2, "hd"),
                          .output = {"dense", "hgd", "e", hasBias},
                          .rope = readRope(config, model,
                                           {.path = "gpt_neox.rotary_emb",
                                            .thetaKey = "rotary_emb_base",
                                            .fractionKey = "rotary_pct",
                                            .fraction = 0.25})};
  Mlp mlp{.name = "mlp",
          .activation = readActivation(config, "hidden_act", "gelu"),
          .up = {"dense_h_to_4h", "e", "m", /*hasBias=*/true},
          .down = {"dense_4h_to_h", "m", "e", /*hasBias=*/true}};
  Norm norm{.epsilon = config.number("layer_norm_eps").value_or(1e-5), .isLayerNorm = true};
  DecoderLayer layer{.mixer = {norm.named("input_layernorm"), attention},
                     .feedForward = {norm.named("post_attention_layernorm"), mlp},
                     .isParallel = config.flag("use_parallel_residual").value_or(true)};

  model.embedding.tokens = "gpt_neox.embed_in";
  model.layers = {"gpt_neox.layers", {layer}};
  model.layers.order.resize(readModestSize(config, "num_hidden_layers", 44));
  model.finalNorm = norm.named("gpt_neox.final_layer_norm");
  model.head = {"embed_out", config.flag("tie_word_embeddings").value_or(false)};
  return model;
}

} // namespace mw
