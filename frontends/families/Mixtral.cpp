// Mixtral: Mistral, with experts in place of the MLP.
#include "frontends/families/Families.h"
#include "frontends/families/Llama.h"
#include "frontends/nn/Experts.h"

namespace mw {

LanguageModel readMixtral(const Config &config) {
  LlamaBlocks mixtral(config, {.sizes = {.vocabulary = 32000,
                                         .width = 4096,
                                         .mlpWidth = 14336,
                                         .heads = 32,
                                         .kvHeads = 8,
                                         .maxLength = 131072},
                               .epsilon = 1e-5});
  LanguageModel &model = mixtral.model;
  mixtral.attention.rope = readRope(config, model, {.theta = 1e6});
  model.sizes.window = readWindow(config, std::nullopt);
  std::ranges::fill(model.layers.order, model.sizes.window ? kSlidingLayer : kFullLayer);
  readExpertCounts(config, model.sizes, {"num_local_experts", "num_experts"}, 8, 2);
  model.sizes.expertWidth = model.sizes.mlpWidth;
  readRouterLoss(config, model);

  ModelBlock hub = Experts{"block_sparse_moe",
                           {},
                           {ExpertLayout::separate("gate", "w1", "w3", "w2")},
                           gateBy(mixtral.mlp.activation)};
  ModelBlock fused =
      Experts{"mlp", {}, {ExpertLayout::fused("gate")}, gateBy(mixtral.mlp.activation)};
  return mixtral.withPreNorms([=](ModelBuilder &b, Value x) {
    b.renamedModules["block_sparse_moe"] = "mlp";
    return (b.isStored("mlp.gate.weight") ? fused : hub)(b, x);
  });
}

} // namespace mw
