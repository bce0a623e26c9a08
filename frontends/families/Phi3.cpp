// Phi-3: Llama with fused projections, and a rope that changes for long texts.
#include "frontends/families/Families.h"
#include "frontends/families/Llama.h"

namespace mw {

LanguageModel readPhi3(const Config &config) {
  LlamaBlocks phi(config, {.sizes = {.vocabulary = 32064,
                                     .width = 3072,
                                     .mlpWidth = 8192,
                                     .heads = 32,
                                     .maxLength = 4096},
                           .epsilon = 1e-5,
                           .paddingToken = 32000});
  LanguageModel &model = phi.model;
  model.sizes.window = readWindow(config, std::nullopt);
  if (model.sizes.window)
    llvm::fill(model.layers.order, kSlidingLayer);

  std::vector<LinearLayer> heads = concatenatedLayers("qkv_proj", "e", {"hgd", "kd", "kd"});
  phi.attention.query = heads[0];
  phi.attention.key = heads[1];
  phi.attention.value = heads[2];
  phi.attention.rope = readRope(
      config, model, {.fraction = 1, .trainedLength = 4096, .longAliases = {"su", "yarn"}});

  std::vector<LinearLayer> widening = concatenatedLayers("gate_up_proj", "e", {"m", "m"});
  phi.mlp.gate = widening[0];
  phi.mlp.up = widening[1];
  return phi.withPreNorms();
}

} // namespace mw
