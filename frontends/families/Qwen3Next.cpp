// Qwen3-Next and Qwen3.5: three layers of Gated DeltaNet to one of gated attention, with MLPs or
// with experts.
#include "frontends/families/Families.h"
#include "frontends/families/Llama.h"
#include "frontends/nn/Experts.h"
#include "frontends/nn/GatedDeltaNet.h"

namespace mw {

static LlamaBlocks readGatedAttention(const Config &config, const LlamaDefaults &defaults) {
  LlamaBlocks qwen(config, defaults);
  qwen.model.finalNorm.isZeroCentered = true;
  SelfAttention &attention = qwen.attention;
  attention.rope = readRope(config, qwen.model, {.fraction = 0.25});
  qwen.readAttentionBias(config);
  std::vector<LinearLayer> both =
      interleavedLayers("q_proj", "e", "hg", {"hgd", "hgd"}, attention.key.hasBias);
  attention.query = both[0];
  attention.gate = both[1];
  attention.queryNorm = qwen.norm("q_norm", "d");
  attention.keyNorm = qwen.norm("k_norm", "d");
  return qwen;
}

/// With the projections of Qwen3.5.
static GatedDeltaNet readDeltaNet(const Config &config, LlamaBlocks &qwen) {
  ModelSizes &sizes = qwen.model.sizes;
  sizes.recurrentHeads = readModestSize(config, "linear_num_key_heads", 16);
  sizes.recurrentGroup =
      divideEvenly(config, readModestSize(config, "linear_num_value_heads", 32),
                   "linear_num_value_heads", sizes.recurrentHeads, "linear_num_key_heads");
  sizes.recurrentKeySize = readModestSize(config, "linear_key_head_dim", 128);
  sizes.recurrentValueSize = readModestSize(config, "linear_value_head_dim", 128);
  sizes.taps = config.size("linear_conv_kernel_dim").value_or(4);
  if (sizes.taps > 64)
    config.refuse("linear_conv_kernel_dim", "must be at most 64");
  return {.name = "linear_attn",
          .queryKeyValue = concatenatedLayers("in_proj_qkv", "e", {"HD", "HD", "HGE"}),
          .gate = {"in_proj_z", "e", "HGE"},
          .rate = {"in_proj_b", "e", "HG"},
          .step = {"in_proj_a", "e", "HG"},
          .norm = {.name = "norm", .epsilon = qwen.model.finalNorm.epsilon, .letters = "E"},
          .output = {"out_proj", "HGE", "e"},
          .activation = qwen.mlp.activation};
}

static Experts readGatedExperts(const Config &config, LlamaBlocks &qwen, int64_t count,
                                int64_t chosen) {
  ModelSizes &sizes = qwen.model.sizes;
  readExpertCounts(config, sizes, "num_experts", count, chosen);
  sizes.expertWidth = readModestSize(config, "moe_intermediate_size", 512);
  sizes.sharedWidth = readModestSize(config, "shared_expert_intermediate_size", 512);
  readRouterLoss(config, qwen.model);
  return {.name = "mlp",
          .layouts = {ExpertLayout::separate("gate", "gate_proj", "up_proj", "down_proj"),
                      ExpertLayout::fused("gate")},
          .gating = gateBy(qwen.mlp.activation),
          .shared = Mlp{"shared_expert",
                        qwen.mlp.activation,
                        LinearLayer{"gate_proj", "e", "s"},
                        {"up_proj", "e", "s"},
                        {"down_proj", "s", "e"}},
          .sharedGate = LinearLayer{"shared_expert_gate", "e", "I"}};
}

/// Each of `feedForwards` gives two kinds of layer: with attention, and with the recurrence. All
/// layers get the first.
static LanguageModel stackHybridLayers(const Config &config, const LlamaBlocks &qwen,
                                       const GatedDeltaNet &recurrence,
                                       ArrayRef<ModelBlock> feedForwards) {
  LanguageModel model = qwen.model;
  for (const ModelBlock &feedForward : feedForwards)
    for (const ModelBlock &mixer : std::array<ModelBlock, 2>{qwen.attention, recurrence})
      model.layers.kinds.emplace_back(
          DecoderLayer{{qwen.norm("input_layernorm"), mixer},
                       {qwen.norm("post_attention_layernorm"), feedForward}});
  int64_t interval = config.size("full_attention_interval").value_or(4);
  readLayerKinds(config, model, {{"full_attention", 0}, {"linear_attention", 1}},
                 [&](int64_t layer) { return (layer + 1) % interval == 0 ? 0 : 1; });
  return model;
}

static LlamaDefaults hybridDefaults(int64_t layers, int64_t vocabulary, int64_t width,
                                    int64_t mlpWidth, int64_t kvHeads) {
  return {.layers = layers,
          .sizes = {.vocabulary = vocabulary,
                    .width = width,
                    .mlpWidth = mlpWidth,
                    .heads = 16,
                    .kvHeads = kvHeads,
                    .headSize = 256,
                    .maxLength = 32768}};
}

LanguageModel readQwen3Next(const Config &config) {
  LlamaBlocks qwen = readGatedAttention(config, hybridDefaults(48, 151936, 2048, 5632, 2));
  GatedDeltaNet recurrence = readDeltaNet(config, qwen);
  recurrence.queryKeyValue =
      interleavedLayers("in_proj_qkvz", "e", "H", {"HD", "HD", "HGE", "HGE"});
  recurrence.gate = recurrence.queryKeyValue.back();
  recurrence.queryKeyValue.pop_back();
  std::vector<LinearLayer> scalars = interleavedLayers("in_proj_ba", "e", "H", {"HG", "HG"});
  recurrence.rate = scalars[0];
  recurrence.step = scalars[1];

  Experts experts = readGatedExperts(config, qwen, 512, 10);
  experts.router.normalises = config.flag("norm_topk_prob").value_or(true);
  LanguageModel model = stackHybridLayers(config, qwen, recurrence, {experts, qwen.mlp});
  std::vector<bool> isDense = readDenseLayers(config, std::ssize(model.layers.order));
  for (auto [layer, kind] : llvm::enumerate(model.layers.order))
    kind += isDense[layer] ? 2 : 0;
  return model;
}

LanguageModel readQwen35(const Config &config) {
  LlamaBlocks qwen = readGatedAttention(config, hybridDefaults(32, 248320, 4096, 12288, 4));
  GatedDeltaNet recurrence = readDeltaNet(config, qwen);
  return stackHybridLayers(config, qwen, recurrence, {qwen.mlp});
}

LanguageModel readQwen35Moe(const Config &config) {
  LlamaBlocks qwen = readGatedAttention(config, hybridDefaults(40, 248320, 2048, 512, 2));
  GatedDeltaNet recurrence = readDeltaNet(config, qwen);
  Experts experts = readGatedExperts(config, qwen, 256, 8);
  return stackHybridLayers(config, qwen, recurrence, {experts});
}

} // namespace mw
