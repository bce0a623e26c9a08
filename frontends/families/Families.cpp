#include "frontends/families/Families.h"

namespace mw {

using FamilyReader = LanguageModel (*)(const Config &);

/// By `model_type`.
static std::map<std::string, FamilyReader> families() {
  return {
      {"deepseek_v3", readDeepseekV3},
      {"gemma2", readGemma2},
      {"gemma3_text", readGemma3},
      {"gpt2", readGpt2},
      {"gpt_neox", readGptNeoX},
      {"gpt_oss", readGptOss},
      {"granitemoe", readGraniteMoe},
      {"llama", readLlama},
      {"mistral", readMistral},
      {"mixtral", readMixtral},
      {"olmo2", readOlmo2},
      {"phi3", readPhi3},
      {"qwen2", readQwen2},
      {"qwen3", readQwen3},
      {"qwen3_5_moe_text", readQwen35Moe},
      {"qwen3_5_text", readQwen35},
      {"qwen3_moe", readQwen3Moe},
      {"qwen3_next", readQwen3Next},
  };
}

/// Settings of any family that would change the result.
static void refuseUnsupported(const Config &config) {
  if (config.has("per_layer_config"))
    config.refuse("per_layer_config", "gives layers settings of their own, which is not supported");
  if (!config.flag("is_causal").value_or(true))
    config.refuse("is_causal", "is false, but only causal models are supported");
  for (const char *key : {"use_bidirectional_attention", "is_encoder_decoder"})
    if (config.flag(key).value_or(false))
      config.refuse(key, "is true, but only causal models are supported");
  for (StringRef name : config.texts("architectures").value_or(std::vector<std::string>()))
    if (name.contains("For") && !name.ends_with("ForCausalLM") &&
        !(name.ends_with("ForConditionalGeneration") && config.has("text_config")))
      config.refuse("architectures",
                    "names " + name.str() + ", but only language-model heads are supported");
}

Config findTextConfig(const Config &config) {
  if (families().contains(config.text("model_type").value_or("")))
    return config;
  return config.section("text_config").value_or(config);
}

/// A `text_config` without a type has the one that goes with the whole model's.
static FamilyReader findFamily(const Config &whole, const Config &text) {
  std::optional<std::string> type = text.text("model_type");
  if (std::string implied = whole.text("model_type").value_or("") + "_text";
      !type && families().contains(implied))
    type = implied;
  if (!type)
    text.refuse("model_type", "is missing, so the model's family is not known");
  return choose(families(), *type, text, "model_type");
}

LanguageModel readLanguageModel(const Config &config) {
  Config text = findTextConfig(config);
  FamilyReader read = findFamily(config, text);
  refuseUnsupported(config);
  refuseUnsupported(text);
  LanguageModel model = read(text);
  model.head.isTied |= config.flag("tie_word_embeddings").value_or(false);
  return model;
}

} // namespace mw
