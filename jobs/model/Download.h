// Has `huggingface_hub` fetch a model that is named, and not yet in its cache.
#pragma once

#include <cstdint>
#include <string>

namespace mw {

/// Each is a part of the next.
enum class ModelParts : uint8_t { Config, Tokenizer, Weights };

/// Does nothing for a file or a folder, for a model whose `parts` are at hand, or without a Python
/// in MESHWRIGHT_PYTHON. Throws an InputError if the download fails, or if only a well-known
/// model's sizes are here.
void downloadIfMissing(const std::string &name, ModelParts parts);

} // namespace mw
