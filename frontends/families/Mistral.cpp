// Mistral: Llama with a sliding window.
#include "frontends/families/Families.h"
#include "frontends/families/Llama.h"

namespace mw {

LanguageModel readMistral(const Config &config) {
  LlamaBlocks mistral(config, {.sizes = {.vocabulary = 32000,
                                         .width = 4096,
                                         .mlpWidth = 14336,
                                         .heads = 32,
                                         .kvHeads = 8,
                                         .maxLength = 131072}});
  LanguageModel &model = mistral.model;
  mistral.attention.rope = readRope(config, model);
  model.sizes.window = readWindow(config, 4096);
  readLayerTypes(config, model, [](int64_t) { return true; });
  return mistral.withPreNorms();
}

} // namespace mw
