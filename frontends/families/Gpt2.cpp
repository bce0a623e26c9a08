// GPT-2: learned positions, layer norms, and matrices stored as [input, output].
#include "frontends/families/Families.h"
#include "frontends/huggingface/Settings.h"
#include "frontends/nn/DecoderLayer.h"
#include "frontends/nn/Mlp.h"
#include "frontends/nn/SelfAttention.h"

namespace mw {

/// The names that the other families use are accepted too, and take precedence.
static const char *gpt2Key(const Config &config, const char *common, const char *own) {
  return config.has(common) ? common : own;
}

static ModelSizes readGpt2Sizes(const Config &config) {
  const char *widthKey = gpt2Key(config, "hidden_size", "n_embd");
  const char *headsKey = gpt2Key(config, "num_attention_heads", "n_head");
  ModelSizes sizes;
  sizes.vocabulary = config.size("vocab_size").value_or(50257);
  sizes.width = readModestSize(config, widthKey, 768);
  sizes.mlpWidth = config.size("n_inner").value_or(4 * sizes.width);
  sizes.maxLength =
      config.size(gpt2Key(config, "max_position_embeddings", "n_positions")).value_or(1024);
  sizes.heads = sizes.kvHeads = readModestSize(config, headsKey, 12);
  sizes.headSize = divideEvenly(config, sizes.width, widthKey, sizes.heads, headsKey);
  return sizes;
}

static LinearLayer conv1d(const char *name, const char *input, const char *output) {
  return {.name = name, .input = input, .output = output, .hasBias = true, .inputsFirst = true};
}

LanguageModel readGpt2(const Config &config) {
  if (config.flag("add_cross_attention").value_or(false))
    config.refuse("add_cross_attention", "asks for an encoder's states, which is not supported");

  LinearLayer fused = conv1d("c_attn", "e", "thd");
  SelfAttention attention{.name = "attn",
                          .query = fused.indexed(0, "hgd"),
                          .key = fused.indexed(1, "hd"),
                          .value = fused.indexed(2, "hd"),
                          .output = conv1d("c_proj", "hgd", "e")};
  if (!config.flag("scale_attn_weights").value_or(true))
    attention.scale = 1;
  attention.scalesByDepth = config.flag("scale_attn_by_inverse_layer_idx").value_or(false);
  Mlp mlp{.name = "mlp",
          .activation = readActivation(config, "activation_function", "gelu_new"),
          .up = conv1d("c_fc", "e", "m"),
          .down = conv1d("c_proj", "m", "e")};
  Norm norm{.epsilon = config.number("layer_norm_epsilon").value_or(1e-5), .isLayerNorm = true};
  DecoderLayer layer{{norm.named("ln_1"), attention}, {norm.named("ln_2"), mlp}};

  LanguageModel model{.sizes = readGpt2Sizes(config),
                      .embedding = {"transformer.wte", "transformer.wpe"},
                      .layers = {"transformer.h", {layer}},
                      .finalNorm = norm.named("transformer.ln_f"),
                      .head = {.isTied = config.flag("tie_word_embeddings").value_or(true)}};
  model.layers.order.resize(
      readModestSize(config, gpt2Key(config, "num_hidden_layers", "n_layer"), 12));
  model.positionLimit = model.sizes.maxLength;
  return model;
}

} // namespace mw
