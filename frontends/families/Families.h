// The model families. Each is a file with a function from a config to blocks, and a line of the
// table in Families.cpp. The defaults are those of the family's config class in transformers.
#pragma once

#include "frontends/huggingface/Config.h"
#include "frontends/nn/LanguageModel.h"

namespace mw {

LanguageModel readDeepseekV3(const Config &config);
LanguageModel readGemma2(const Config &config);
LanguageModel readGemma3(const Config &config);
LanguageModel readGpt2(const Config &config);
LanguageModel readGptNeoX(const Config &config);
LanguageModel readGptOss(const Config &config);
LanguageModel readGraniteMoe(const Config &config);
LanguageModel readLlama(const Config &config);
LanguageModel readMistral(const Config &config);
LanguageModel readMixtral(const Config &config);
LanguageModel readOlmo2(const Config &config);
LanguageModel readPhi3(const Config &config);
LanguageModel readQwen2(const Config &config);
LanguageModel readQwen3(const Config &config);
LanguageModel readQwen3Moe(const Config &config);
LanguageModel readQwen3Next(const Config &config);
LanguageModel readQwen35(const Config &config);
LanguageModel readQwen35Moe(const Config &config);

/// The `text_config` of a multimodal model, and otherwise `config` itself.
Config findTextConfig(const Config &config);

/// The model that a `config.json` describes, or its text model. Throws an InputError for a family,
/// or a setting, that is not supported.
LanguageModel readLanguageModel(const Config &config);

} // namespace mw
