// Finds the files of a checkpoint, and the weights in them.
#include "runtime/tensors/Checkpoint.h"

#include "runtime/tensors/AdapterFiles.h"
#include "runtime/tensors/Json.h"
#include "runtime/tensors/TensorFile.h"
#include "support/Error.h"
#include "support/Paths.h"
#include "support/Spelling.h"

namespace fs = std::filesystem;

namespace mw {

constexpr std::string_view kIndex = "model.safetensors.index.json";
constexpr std::string_view kSingleFile = "model.safetensors";
/// The start of a weight's name, and what a checkpoint may have in its place.
constexpr auto kPrefixes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"", ""},
    // Saved with or without the head.
    {"", "model."},
    {"model.", ""},
    {"", "transformer."},
    {"transformer.", ""},
    {"", "gpt_neox."},
    {"gpt_neox.", ""},
    // Saved as a part of a multimodal model.
    {"", "language_model."},
    {"model.", "language_model."},
    {"model.", "model.language_model."},
    {"model.", "model.text_model."},
});

/// Judged by the name alone, since the hub cache keeps every file as a link to another folder.
static bool staysInFolder(const fs::path &name) {
  return !name.empty() && name.is_relative() &&
         std::find(name.begin(), name.end(), "..") == name.end();
}

static std::string whyNoWeights(const fs::path &folder) {
  if (isListed(folder / "pytorch_model.bin") || isListed(folder / "pytorch_model.bin.index.json"))
    return "its weights are only in PyTorch's pickle format; convert them with transformers: "
           "AutoModelForCausalLM.from_pretrained(FOLDER).save_pretrained(FOLDER)";
  return "has no weights, neither " + std::string(kSingleFile) + " nor " + std::string(kIndex) +
         "; download them, or pass --random-weights";
}

/// The weights that the index puts in each file.
static std::map<std::string, std::vector<std::string>> readIndex(const MappedFile &file) {
  nlohmann::json index = parseJsonObject(file, file.contents());
  const nlohmann::json &weights = index["weight_map"];
  if (!weights.is_object() || weights.empty())
    file.refuse("has no 'weight_map' from weights to files");
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto &[weight, shard] : weights.get_ref<const nlohmann::json::object_t &>()) {
    if (!shard.is_string() || !staysInFolder(shard.get<std::string>()))
      file.refuse("the entry for '" + weight + "' must name a file inside the folder");
    shards[shard.get<std::string>()].push_back(weight);
  }
  return shards;
}

Checkpoint::Checkpoint(fs::path path) : location(std::move(path)) {
  if (!isFolder(location))
    addFile(location);
  else if (isListed(location / kIndex))
    addIndexed(location / kIndex);
  else if (isListed(location / kSingleFile))
    addFile(location / kSingleFile);
  else
    throw InputError(location.string() + ": " + whyNoWeights(location));
}

bool Checkpoint::existsIn(const fs::path &folder) {
  return isListed(folder / kIndex) || isListed(folder / kSingleFile);
}

void Checkpoint::addFile(const fs::path &file) { tensors = TensorFile(file).all(); }

void Checkpoint::addAdapter(const fs::path &folder) {
  if (!isListed(folder / peft::kWeightsFile))
    throw InputError(folder.string() + ": has no " + peft::kWeightsFile +
                     ", so it is not an adapter that can be read");
  TensorFile file(folder / peft::kWeightsFile);
  for (const auto &[name, tensor] : file.all())
    tensors[name.substr(name.starts_with(peft::kPrefix) ? peft::kPrefix.size() : 0)] = tensor;
  isAdapted = true;
}

void Checkpoint::addIndexed(const fs::path &index) {
  MappedFile indexFile(index);
  auto shards = readIndex(indexFile);
  std::vector<std::string> missing;
  for (const auto &[shard, weights] : shards)
    if (!isPresent(location / shard))
      missing.push_back(shard);
  if (!missing.empty())
    indexFile.refuse("names files that are missing: " + join(missing, ", ") +
                     "; finish the download");

  for (const auto &[shard, weights] : shards) {
    TensorFile file(location / shard);
    for (const std::string &weight : weights) {
      if (!file.all().contains(weight))
        indexFile.refuse("puts '" + weight + "' in " + shard + ", which does not hold it");
      tensors.emplace(weight, file.all().at(weight));
    }
  }
}

std::optional<std::string> Checkpoint::resolve(std::string_view weight) const {
  for (auto [own, stored] : kPrefixes) {
    if (!weight.starts_with(own))
      continue;
    if (std::string name = std::string(stored).append(weight.substr(own.size()));
        tensors.contains(name))
      return name;
  }
  return std::nullopt;
}

const StoredTensor *Checkpoint::find(std::string_view weight) const {
  std::optional<std::string> name = resolve(weight);
  return name ? findUsable(tensors, *name) : nullptr;
}

} // namespace mw
