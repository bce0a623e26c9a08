// What transformers changes in a tokenizer.json, by the tokenizer_config.json beside it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>

namespace mw::text {

/// Rewrites `tokenizer`, the contents of the folder's tokenizer.json. Throws an InputError.
void applyTokenizerConfig(const std::filesystem::path &folder, nlohmann::json &tokenizer);

} // namespace mw::text
