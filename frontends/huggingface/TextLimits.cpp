#include "frontends/huggingface/TextLimits.h"

#include "frontends/families/Families.h"

namespace mw {

TextLimits readTextLimits(const std::filesystem::path &folder) {
  std::optional<Config> found = Config::ofModel(folder);
  LanguageModel model = readLanguageModel(found ? *found : Config(folder / "config.json"));
  return {model.sizes.maxLength, model.positionLimit, model.ropeSwitch};
}

} // namespace mw
