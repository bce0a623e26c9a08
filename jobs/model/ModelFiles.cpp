#include "jobs/model/ModelFiles.h"

#include "frontends/onnx/Import.h"
#include "runtime/tensors/StoredParts.h"
#include "support/Error.h"
#include "support/Paths.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/MemoryBuffer.h"

namespace fs = std::filesystem;

namespace mw {

std::optional<fs::path> findCompanionFolder(const ModelOptions &model) {
  if (std::optional<fs::path> own = findModelFolder(model.model))
    return own;
  if (model.weights && isFolder(*model.weights))
    return model.weights;
  if (isOnnxFile(model.model))
    return fs::absolute(model.model).parent_path();
  return std::nullopt;
}

std::vector<CompanionFile> readCompanionFiles(const ModelOptions &model) {
  std::optional<fs::path> folder = findCompanionFolder(model);
  std::vector<CompanionFile> files;
  for (StringRef name :
       {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
        "tokenizer.model", "special_tokens_map.json", "added_tokens.json", "vocab.json",
        "vocab.txt", "merges.txt", "chat_template.jinja", "chat_template.json",
        "preprocessor_config.json", "processor_config.json"}) {
    if (!folder || !isListed(*folder / name.str()))
      continue;
    std::string path = *folder / name.str();
    auto buffer = llvm::MemoryBuffer::getFile(path);
    if (!buffer)
      throw InputError(path + ": cannot be read: " + buffer.getError().message());
    files.push_back({name.str(), (*buffer)->getBuffer().str(), name == "config.json"});
  }
  return files;
}

TextLimits readTextLimits(const ModelOptions &model) {
  std::optional<fs::path> folder = findModelFolder(model.model);
  return folder ? readTextLimits(*folder) : TextLimits();
}

text::GenerationConfig readGenerationConfig(const ModelOptions &model) {
  std::optional<fs::path> folder = findCompanionFolder(model);
  return folder ? text::GenerationConfig::read(*folder) : text::GenerationConfig();
}

text::Tokenizer openTokenizer(const ModelOptions &model) {
  if (std::optional<fs::path> folder = findCompanionFolder(model))
    return text::Tokenizer::open(*folder);
  model.requireExists();
  throw InputError("'" + model.model +
                   "' has no tokenizer; name with --weights a folder that holds a tokenizer.json, "
                   "or give token ids with --inputs");
}

static bool isRedundant(StringRef name) {
  return llvm::any_of(std::array{"lm_head.weight", "embed_out.weight", ".attn.bias",
                                 ".attention.bias", ".masked_bias", "rotary_emb.inv_freq"},
                      [&](StringRef ending) { return name.ends_with(ending); });
}

std::vector<std::string> findLeftOverWeights(const Checkpoint &checkpoint,
                                             ArrayRef<TensorSpec> arguments) {
  llvm::StringSet<> used;
  for (const TensorSpec &spec : arguments)
    if (spec.isWeight())
      for (const StoredPart &part : storedParts(spec)) {
        std::optional<NarrowName> narrow = NarrowName::parse(part.tensor);
        for (const std::string &source : narrow ? narrow->sources() : std::vector{part.tensor})
          used.insert(checkpoint.resolve(source).value_or(""));
      }
  std::vector<std::string> names;
  for (const std::string &name : llvm::make_first_range(checkpoint.all()))
    if (!used.contains(name) && !isRedundant(name))
      names.push_back(name);
  return names;
}

} // namespace mw
