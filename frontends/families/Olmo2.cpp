// OLMo 2: a norm after each branch, and norms on q and k that span all heads.
#include "frontends/families/Families.h"
#include "frontends/families/Llama.h"

namespace mw {

LanguageModel readOlmo2(const Config &config) {
  LlamaBlocks olmo(config, {.sizes = {.vocabulary = 50304,
                                      .width = 4096,
                                      .mlpWidth = 11008,
                                      .heads = 32,
                                      .maxLength = 2048},
                            .epsilon = 1e-5,
                            .paddingToken = 1});
  olmo.readAttentionBias(config);
  olmo.attention.queryNorm = olmo.norm("q_norm", "hgd");
  olmo.attention.keyNorm = olmo.norm("k_norm", "kd");
  olmo.attention.rope = readRope(config, olmo.model);
  olmo.model.layers.kinds = {DecoderLayer{{olmo.attention, olmo.norm("post_attention_layernorm")},
                                          {olmo.mlp, olmo.norm("post_feedforward_layernorm")}}};
  return olmo.model;
}

} // namespace mw
