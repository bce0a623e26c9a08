#include "jobs/model/Download.h"

#include "frontends/huggingface/Import.h"
#include "jobs/corpus/TextWorker.h"
#include "runtime/tensors/Checkpoint.h"
#include "support/Error.h"

#include "llvm/Support/Regex.h"

namespace mw {

/// "publisher/model", and not a mistyped path.
static bool isHubName(const std::filesystem::path &name) {
  std::error_code ignored;
  return llvm::Regex("^[[:alnum:]][[:alnum:]_.-]*/[[:alnum:]_.-]+$").match(name.string()) &&
         !llvm::is_contained({".mlir", ".onnx", ".mwx"}, name.extension()) &&
         !std::filesystem::exists(name.parent_path(), ignored);
}

static bool isAtHand(const std::string &name, ModelParts parts) {
  std::optional<std::filesystem::path> folder = findModelFolder(name);
  if (!folder || parts == ModelParts::Config)
    return folder.has_value();
  std::error_code ignored;
  return Checkpoint::existsIn(*folder) ||
         (parts == ModelParts::Tokenizer &&
          std::filesystem::exists(*folder / "tokenizer.json", ignored));
}

void downloadIfMissing(const std::string &name, ModelParts parts) {
  if (isAtHand(name, parts))
    return;
  if (!std::getenv("MESHWRIGHT_PYTHON") || !isHubName(name)) {
    if (std::error_code ignored; parts == ModelParts::Weights && findModelFolder(name) == name &&
                                 !std::filesystem::exists(name, ignored))
      throw InputError(
          "only the sizes of '" + name +
          "' are known; download it with `hf download PUBLISHER/NAME`, or pass --random-weights");
    return;
  }
  std::vector<std::string> patterns{"config.json"};
  if (parts >= ModelParts::Tokenizer)
    patterns.insert(patterns.end(), {"generation_config.json", "tokenizer*.json",
                                     "special_tokens_map.json", "chat_template.*"});
  if (parts == ModelParts::Weights)
    patterns.insert(patterns.end(), {"model*.safetensors", "model.safetensors.index.json"});
  text::startTextWorker(
      "huggingface_hub",
      "'" + name +
          "' is not a file, a folder, or a model in the Hugging Face cache; models are downloaded")
      ->ask({{"download", name}, {"patterns", patterns}});
}

} // namespace mw
