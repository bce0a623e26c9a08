// gpt-oss: attention sinks, a window in every other layer, and experts with biases and a clamped
// gate.
#include "frontends/families/Families.h"
#include "frontends/families/Llama.h"
#include "frontends/nn/Experts.h"

namespace mw {

/// As PyTorch's clamp, it passes the gradient on at the limit itself.
static Value atMost(TensorBuilder &b, Value x, double limit) {
  Value bound = b.constantLike(x, limit);
  return b.select(b.less(bound, x), bound, x);
}

static Gating clampedGating(double alpha, double limit) {
  return [=](TensorBuilder &b, Value gates, Value linear) {
    gates = atMost(b, gates, limit);
    linear =
        atMost(b, b.select(b.less(linear, -limit), b.constantLike(linear, -limit), linear), limit);
    return b.mul(b.add(linear, 1), b.mul(gates, b.apply<LogisticOp>(b.mul(gates, alpha))));
  };
}

static Config withDefaultRope(const Config &config) {
  if (config.has("rope_parameters") || config.has("rope_scaling"))
    return config;
  return config.with(
      "rope_parameters",
      R"({"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096})");
}

LanguageModel readGptOss(const Config &config) {
  LlamaBlocks oss(config, {.layers = 36,
                           .sizes = {.vocabulary = 201088,
                                     .width = 2880,
                                     .mlpWidth = 2880,
                                     .heads = 64,
                                     .kvHeads = 8,
                                     .headSize = 64,
                                     .maxLength = 131072},
                           .epsilon = 1e-5});
  LanguageModel &model = oss.model;
  oss.attention.rope = readRope(withDefaultRope(config), model, {.theta = 150000});
  oss.attention.hasSinks = true;
  oss.readAttentionBias(config.has("attention_bias") ? config
                                                     : config.with("attention_bias", "true"));
  model.sizes.window = readWindow(config, 128);
  readLayerTypes(config, model, [](int64_t layer) { return layer % 2 == 0; });
  readExpertCounts(config, model.sizes, "num_local_experts", 128, 4);
  model.sizes.expertWidth = model.sizes.mlpWidth;
  readRouterLoss(config, model);

  ExpertLayout layout{"router",
                      {{"experts.gate_up_proj", {"x", "e", "fw"}, "experts.gate_up_proj_bias"}},
                      {"experts.down_proj", {"x", "f", "e"}, "experts.down_proj_bias"}};
  return oss.withPreNorms(
      Experts{.name = "mlp",
              .router = {.hasBias = true},
              .layouts = {layout},
              .gating = clampedGating(config.number("swiglu_alpha").value_or(1.702),
                                      config.number("swiglu_limit").value_or(7))});
}

} // namespace mw
