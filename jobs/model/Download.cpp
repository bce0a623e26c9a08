#include "jobs/model/Download.h"

#include "frontends/huggingface/Import.h"
#include "jobs/corpus/TextWorker.h"
#include "runtime/tensors/Checkpoint.h"
#include "support/Error.h"
#include "support/Paths.h"

#include "llvm/Support/Regex.h"

namespace mw {

/// "publisher/model", and not a mistyped path.
static bool isHubName(const std::filesystem::path &name) {
  return llvm::Regex("^[[:alnum:]][[:alnum:]_.-]*/[[:alnum:]_.-]+$").match(name.string()) &&
         !llvm::is_contained({".mlir", ".onnx", ".mwx"}, name.extension()) &&
         !isPresent(name.parent_path());
}

static bool isAtHand(const std::string &name, ModelParts parts) {
  std::optional<std::filesystem::path> folder = findModelFolder(name);
  if (!folder || parts == ModelParts::Config)
    return folder.has_value();
  return Checkpoint::existsIn(*folder) ||
         (parts == ModelParts::Tokenizer && isPresent(*folder / "tokenizer.json"));
}

void downloadIfMissing(const std::string &name, ModelParts parts) {
  if (isAtHand(name, parts))
    return;
  if (!std::getenv("MESHWRIGHT_PYTHON") || !isHubName(name)) {
    if (parts == ModelParts::Weights && findModelFolder(name) == name && !isPresent(name))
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
