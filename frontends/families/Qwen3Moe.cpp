// Qwen3-MoE: Qwen3, with experts in all layers or in some.
#include "frontends/families/Families.h"
#include "frontends/families/Llama.h"
#include "frontends/nn/Experts.h"

namespace mw {

LanguageModel readQwen3Moe(const Config &config) {
  LlamaBlocks qwen(config, {.layers = 24,
                            .sizes = {.vocabulary = 151936,
                                      .width = 2048,
                                      .mlpWidth = 6144,
                                      .heads = 32,
                                      .kvHeads = 4,
                                      .maxLength = 32768}});
  ModelSizes &sizes = qwen.model.sizes;
  qwen.attention.rope = readRope(config, qwen.model);
  qwen.readAttentionBias(config);
  qwen.attention.queryNorm = qwen.norm("q_norm", "d");
  qwen.attention.keyNorm = qwen.norm("k_norm", "d");
  if (config.flag("use_sliding_window").value_or(false))
    sizes.window = readWindow(config, 4096);
  readExpertCounts(config, sizes, {"num_experts", "num_local_experts"}, 128, 8);
  sizes.expertWidth = config.size("moe_intermediate_size").value_or(768);
  readRouterLoss(config, qwen.model);

  LanguageModel model = qwen.withPreNorms(
      Experts{.name = "mlp",
              .router = {.normalises = config.flag("norm_topk_prob").value_or(false)},
              .layouts = {ExpertLayout::separate("gate", "gate_proj", "up_proj", "down_proj"),
                          ExpertLayout::fused("gate")},
              .gating = gateBy(qwen.mlp.activation)});
  size_t sparse = sizes.window ? kSlidingLayer : kFullLayer, dense = model.layers.kinds.size();
  model.layers.kinds.push_back(qwen.withPreNorms().layers.kinds[sparse]);
  std::vector<bool> isDense = readDenseLayers(config, std::ssize(model.layers.order));
  for (auto [layer, kind] : llvm::enumerate(model.layers.order))
    kind = isDense[layer] ? dense : sparse;
  return model;
}

} // namespace mw
