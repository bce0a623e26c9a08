#include "frontends/huggingface/TokenFacts.h"

#include "frontends/huggingface/Architecture.h"

namespace mw {

TokenFacts readTokenFacts(const std::filesystem::path &folder) {
  Architecture model = readArchitecture(Config(folder / "config.json"));
  return {model.vocabulary, model.maxLength, model.positionLimit()};
}

} // namespace mw
