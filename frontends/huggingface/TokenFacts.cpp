#include "frontends/huggingface/TokenFacts.h"

#include "frontends/huggingface/Architecture.h"

namespace mw {

TokenFacts readTokenFacts(const std::filesystem::path &folder) {
  std::vector<Config> configs{Config(folder / "config.json")};
  Architecture model = readArchitecture(configs.front());
  if (std::error_code ignored; std::filesystem::exists(folder / "generation_config.json", ignored))
    configs.emplace(configs.begin(), folder / "generation_config.json");

  TokenFacts facts{model.vocabulary, model.maxLength, model.positionLimit()};
  std::optional<int64_t> padding;
  for (const Config &config : configs) {
    llvm::append_range(facts.endTokens, config.integers("eos_token_id"));
    padding = padding ? padding : config.integer("pad_token_id");
  }
  facts.padding = padding.value_or(facts.endTokens.empty() ? 0 : facts.endTokens.front());
  return facts;
}

} // namespace mw
