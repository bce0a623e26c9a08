// DeepSeek-V3: latent attention, a few dense layers, and then grouped experts beside shared ones.
#include "frontends/families/Families.h"
#include "frontends/families/Llama.h"
#include "frontends/nn/Experts.h"
#include "frontends/nn/LatentAttention.h"

#include "llvm/Support/FormatVariadic.h"

namespace mw {

static LatentAttention readLatentAttention(const Config &config, LanguageModel &model) {
  ModelSizes &sizes = model.sizes;
  if (sizes.kvHeads != sizes.heads)
    config.refuse("num_key_value_heads", "must equal 'num_attention_heads' in latent attention");
  sizes.queryRank = config.isNull("q_lora_rank") ? 0 : readModestSize(config, "q_lora_rank", 1536);
  sizes.latentRank = readModestSize(config, "kv_lora_rank", 512);
  sizes.ropeSize = readModestSize(config, "qk_rope_head_dim", 64);
  sizes.headSize = readModestSize(config, "qk_nope_head_dim", 128) + sizes.ropeSize;
  sizes.valueSize = readModestSize(config, "v_head_dim", 128);
  if (sizes.ropeSize % 2 != 0)
    config.refuse("qk_rope_head_dim", "must be even");

  // These norms do not follow `rms_norm_eps`.
  auto norm = [](const char *name, const char *letters) {
    return Norm{.name = name, .epsilon = 1e-6, .letters = letters};
  };
  bool hasBias = config.flag("attention_bias").value_or(false);
  bool isInterleaved = config.flag("rope_interleave").value_or(!config.isNull("rope_interleave"));
  LatentAttention attention{.name = "self_attn",
                            .query = {LinearLayer{"q_proj", "e", "hgd"}},
                            .compress = {"kv_a_proj_with_mqa", "e", "a", hasBias},
                            .latentNorm = norm("kv_a_layernorm", "u"),
                            .expand = "kv_b_proj",
                            .output = {"o_proj", "hgz", "e", hasBias},
                            .rope = readRope(config, model, {.isInterleaved = isInterleaved})};
  if (sizes.queryRank > 0)
    attention.query = {LinearLayer{"q_a_proj", "e", "q", hasBias}, norm("q_a_layernorm", "q"),
                       LinearLayer{"q_b_proj", "q", "hgd"}};
  attention.scale = attention.rope->sharpening / std::sqrt(static_cast<double>(sizes.headSize));
  return attention;
}

static Router readGroupedRouter(const Config &config, const ModelSizes &sizes) {
  // The publishers' own code has other choices for these, which transformers ignores.
  for (auto [key, only] : {std::pair("scoring_func", "sigmoid"), {"topk_method", "noaux_tc"}})
    if (config.text(key).value_or(only) != only)
      config.refuse(key, llvm::formatv("must be '{0}' in this family", only));
  Router::Groups groups{config.size("n_group").value_or(8), config.size("topk_group").value_or(4)};
  int64_t members =
      divideEvenly(config, sizes.experts, "n_routed_experts", groups.count, "n_group");
  if (members < 2)
    config.refuse("n_group", "leaves fewer than two experts in a group");
  if (groups.chosen > groups.count)
    config.refuse("topk_group", llvm::formatv("is {0}, but there are only {1} groups",
                                              groups.chosen, groups.count));
  if (sizes.chosenExperts > groups.chosen * members)
    config.refuse("num_experts_per_tok",
                  llvm::formatv("is {0}, but the 'topk_group' chosen groups have only {1} experts",
                                sizes.chosenExperts, groups.chosen * members));
  return {.scoring = Router::Scoring::Sigmoid,
          .normalises = config.flag("norm_topk_prob").value_or(!config.isNull("norm_topk_prob")),
          .scale = config.number("routed_scaling_factor").value_or(2.5),
          .choiceBias = "e_score_correction_bias",
          .groups = groups};
}

static Experts readExperts(const Config &config, ModelSizes &sizes, Activation activation) {
  readExpertCounts(config, sizes, {"n_routed_experts", "num_local_experts"}, 256, 8);
  sizes.expertWidth = readModestSize(config, "moe_intermediate_size", 2048);
  Experts experts{"mlp",
                  readGroupedRouter(config, sizes),
                  {ExpertLayout::separate("gate", "gate_proj", "up_proj", "down_proj"),
                   ExpertLayout::fused("gate")},
                  gateBy(activation)};
  if (config.count("n_shared_experts") != 0) {
    sizes.sharedWidth = sizes.expertWidth * readModestSize(config, "n_shared_experts", 1);
    experts.shared = {"shared_experts",
                      activation,
                      LinearLayer{"gate_proj", "e", "s"},
                      {"up_proj", "e", "s"},
                      {"down_proj", "s", "e"}};
  }
  return experts;
}

LanguageModel readDeepseekV3(const Config &config) {
  // The head's size is set with the latent's.
  LlamaBlocks deepseek(config, {.layers = 61,
                                .sizes = {.vocabulary = 129280,
                                          .width = 7168,
                                          .mlpWidth = 18432,
                                          .heads = 128,
                                          .kvHeads = 128,
                                          .headSize = 1,
                                          .maxLength = 4096}});
  LanguageModel &model = deepseek.model;
  LatentAttention attention = readLatentAttention(config, model);
  if (config.size("moe_layer_freq").value_or(1) != 1)
    config.refuse("moe_layer_freq", "must be 1: every layer after the dense ones has experts");
  Experts experts = readExperts(config, model.sizes, deepseek.mlp.activation);
  for (const ModelBlock &feedForward : std::array<ModelBlock, 2>{deepseek.mlp, experts})
    model.layers.kinds.emplace_back(
        DecoderLayer{{deepseek.norm("input_layernorm"), attention},
                     {deepseek.norm("post_attention_layernorm"), feedForward}});
  std::vector<size_t> &order = model.layers.order;
  int64_t dense = std::min(config.count("first_k_dense_replace").value_or(3), std::ssize(order));
  std::fill(order.begin() + dense, order.end(), 1);
  return model;
}

} // namespace mw
