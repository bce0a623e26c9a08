// GraniteMoE: Llama with experts, and with multipliers on the embeddings, the scores, the branches
// and the logits.
#include "frontends/families/Families.h"
#include "frontends/families/Llama.h"
#include "frontends/nn/Experts.h"

namespace mw {

LanguageModel readGraniteMoe(const Config &config) {
  LlamaBlocks granite(
      config,
      {.sizes = {
           .vocabulary = 32000, .width = 4096, .mlpWidth = 11008, .heads = 32, .maxLength = 2048}});
  LanguageModel &model = granite.model;
  granite.attention.rope = readRope(config, model);
  granite.readAttentionBias(config);
  granite.attention.scale = config.positive("attention_multiplier").value_or(1);
  model.embedding.gain = config.number("embedding_multiplier").value_or(1);
  model.head.temperature = config.positive("logits_scaling").value_or(1);
  readExpertCounts(config, model.sizes, "num_local_experts", 8, 2);
  model.sizes.expertWidth = model.sizes.mlpWidth;
  readRouterLoss(config, model);

  ExpertLayout hub = ExpertLayout::fused("router.layer");
  hub.up.front().name = "input_linear.weight";
  hub.down.name = "output_linear.weight";
  return granite.withPreNorms(Experts{"block_sparse_moe",
                                      {},
                                      {hub, ExpertLayout::fused("router")},
                                      gateBy(granite.mlp.activation)},
                              config.number("residual_multiplier").value_or(1));
}

} // namespace mw
