#include "frontends/huggingface/TokenFacts.h"

#include "frontends/families/Families.h"

namespace mw {

TokenFacts readTokenFacts(const std::filesystem::path &folder) {
  LanguageModel model = readLanguageModel(Config(folder / "config.json"));
  return {model.sizes.vocabulary, model.sizes.maxLength, model.positionLimit, model.ropeSwitch};
}

} // namespace mw
