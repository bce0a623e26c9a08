// How PEFT names the files and the tensors of a LoRA adapter.
#pragma once

#include <string_view>

namespace mw::peft {

constexpr const char *kConfigFile = "adapter_config.json",
                     *kWeightsFile = "adapter_model.safetensors";

/// A tensor's name is this prefix, the name of a module, and the ending of one of the two factors.
constexpr std::string_view kPrefix = "base_model.model.";
constexpr std::string_view kInputFactor = ".lora_A.weight", kOutputFactor = ".lora_B.weight";

inline bool isFactor(std::string_view name) {
  return name.ends_with(kInputFactor) || name.ends_with(kOutputFactor);
}

} // namespace mw::peft
